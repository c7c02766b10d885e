package view

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A bucket is a set of objects that a reader can ask for, and so depend on.
type bucket struct {
	index                  index
	kind, namespace, value string
}

type index uint8

const (
	byKey index = iota
	byLifecycle
	byKind
	byNamespace
	byOwner
	byController
	byLabel
	byOrphanLabel
	byDeclared // and those after it
)

// labelIndexed lists the kinds that are selected often enough to pay for an index.
var labelIndexed = map[string]bool{"Pod": true, "EndpointSlice": true}

// declared holds, by kind, the functions behind each Index.
var declared = map[string][]func(Object) []string{}

// Index finds the objects of one kind by values that are derived from each.
type Index[T Object] struct{ index index }

// NewIndex adds an index to every view. Call it only to initialise a package's variable.
func NewIndex[T Object](values func(T) []string) Index[T] {
	kind := KindOf[T]()
	declared[kind] = append(declared[kind], func(object Object) []string {
		if typed, ok := object.(T); ok {
			return values(typed)
		}
		return nil
	})
	return Index[T]{byDeclared + index(len(declared[kind])-1)}
}

// Find returns the objects that have the value. No other object's change wakes the reader.
func (i Index[T]) Find(r *Reader, value string) []T {
	return list[T](r, bucket{index: i.index, kind: KindOf[T](), value: value})
}

// Subset is an Index of the objects that pass a test.
type Subset[T Object] struct{ index Index[T] }

// NewSubset is NewIndex for a Subset.
func NewSubset[T Object](test func(T) bool) Subset[T] {
	return Subset[T]{NewIndex(func(object T) []string {
		if test(object) {
			return []string{""}
		}
		return nil
	})}
}

// All returns the objects that pass.
func (s Subset[T]) All(r *Reader) []T { return s.index.Find(r, "") }

var podsByNode = NewIndex(func(pod *corev1.Pod) []string { return []string{pod.Spec.NodeName} })

func keyBucket(key Key) bucket { return bucket{byKey, key.Kind, key.Namespace, key.Name} }

func lifecycleBucket(key Key) bucket { return bucket{byLifecycle, key.Kind, key.Namespace, key.Name} }

func sameLifecycle(a, b Object) bool {
	return a != nil && b != nil && a.GetUID() == b.GetUID() &&
		a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp()) && slices.Equal(a.GetFinalizers(), b.GetFinalizers())
}

// bucketsOf appends an object's buckets in a fixed order, with those that change most often last.
func bucketsOf(buckets []bucket, key Key, object Object) []bucket {
	if object == nil {
		return buckets
	}
	buckets = append(buckets, bucket{index: byKind, kind: key.Kind})
	controller := ""
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		controller = string(owner.UID)
	}
	if key.Namespace != "" {
		buckets = append(buckets,
			bucket{byNamespace, key.Kind, key.Namespace, ""},
			bucket{byNamespace, AnyKind, key.Namespace, ""},
			bucket{byController, key.Kind, key.Namespace, controller})
	}
	for _, owner := range object.GetOwnerReferences() {
		buckets = append(buckets, bucket{index: byOwner, value: string(owner.UID)})
	}
	if labels := object.GetLabels(); labelIndexed[key.Kind] {
		for _, name := range slices.Sorted(maps.Keys(labels)) {
			label := name + "=" + labels[name]
			if buckets = append(buckets, bucket{byLabel, key.Kind, key.Namespace, label}); controller == "" {
				buckets = append(buckets, bucket{byOrphanLabel, key.Kind, key.Namespace, label})
			}
		}
	}
	for i, values := range declared[key.Kind] {
		for _, value := range values(object) {
			buckets = append(buckets, bucket{index: byDeclared + index(i), kind: key.Kind, value: value})
		}
	}
	return buckets
}
