package view

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
)

// Reader answers queries on one consistent state. Lists come sorted by key and
// belong to the caller. Under a Tracker each query is also a subscription, so
// the narrowest query gives the fewest wake-ups.
type Reader struct {
	view  *View
	reads map[bucket]struct{} // nil when not tracked
}

// Of returns a reader over fixed objects.
func Of(objects ...Object) *Reader { return &Reader{view: New(objects...)} }

// Object returns the object at key, or nil.
func (r *Reader) Object(key Key) Object {
	r.note(keyBucket(key))
	return r.view.objects[key]
}

// Lifecycle is Object for a caller that only cares whether the object exists,
// and about its UID, deletionTimestamp and finalizers.
func (r *Reader) Lifecycle(key Key) Object {
	r.note(lifecycleBucket(key))
	return r.view.objects[key]
}

// Get returns the named object, or nil.
func Get[T Object](r *Reader, namespace, name string) T {
	object, _ := r.Object(KeyFor[T](namespace, name)).(T)
	return object
}

// All returns every object of a kind.
func All[T Object](r *Reader) []T {
	return list[T](r, bucket{index: byKind, kind: KindOf[T]()})
}

// InNamespace returns a namespace's objects of a kind; with T = Object, of every kind.
func InNamespace[T Object](r *Reader, namespace string) []T {
	return list[T](r, bucket{byNamespace, KindOf[T](), namespace, ""})
}

// ControlledBy returns the objects whose controller is the namespaced owner.
func ControlledBy[T Object](r *Reader, owner Object) []T {
	return list[T](r, bucket{byController, KindOf[T](), owner.GetNamespace(), string(owner.GetUID())})
}

// Orphans returns a namespace's objects that have no controller.
func Orphans[T Object](r *Reader, namespace string) []T {
	return list[T](r, bucket{byController, KindOf[T](), namespace, ""})
}

// Dependents returns the objects of any kind that name owner in a reference.
func (r *Reader) Dependents(owner types.UID) []Object {
	return list[Object](r, bucket{index: byOwner, value: string(owner)})
}

// PodsOn returns the pods bound to a node; with "", those bound to none.
func (r *Reader) PodsOn(node string) []*corev1.Pod {
	return list[*corev1.Pod](r, bucket{index: byNode, value: node})
}

// Matching returns a namespace's objects that the selector picks.
func Matching[T Object](r *Reader, namespace string, selector labels.Selector) []T {
	kind := KindOf[T]()
	narrowest := bucket{byNamespace, kind, namespace, ""}
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, exact := selector.RequiresExactMatch(requirement.Key())
		candidate := bucket{byLabel, kind, namespace, requirement.Key() + "=" + value}
		if exact && labelIndexed[kind] && len(r.view.buckets[candidate]) <= len(r.view.buckets[narrowest]) {
			narrowest = candidate
		}
	}
	return slices.DeleteFunc(list[T](r, narrowest), func(object T) bool {
		return !selector.Matches(labels.Set(object.GetLabels()))
	})
}

func list[T Object](r *Reader, b bucket) []T {
	r.note(b)
	members := r.view.buckets[b]
	objects := make([]T, 0, len(members))
	for _, key := range slices.SortedFunc(maps.Keys(members), compareKeys) {
		if object, ok := members[key].(T); ok {
			objects = append(objects, object)
		}
	}
	return objects
}

func (r *Reader) note(b bucket) {
	if r.reads != nil {
		r.reads[b] = struct{}{}
	}
}
