package view

import (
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
	reads *[]bucket // nil when not tracked
}

// Of returns a reader over fixed objects.
func Of(objects ...Object) *Reader { return &Reader{view: New(objects...)} }

// Object returns the object at key, or nil.
func (r *Reader) Object(key Key) Object {
	r.note(keyBucket(key))
	return r.view.object(key)
}

// Lifecycle is Object for a caller that only cares whether the object exists,
// and about its UID, deletionTimestamp and finalizers.
func (r *Reader) Lifecycle(key Key) Object {
	r.note(lifecycleBucket(key))
	return r.view.object(key)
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

// Any says whether there is an object of a kind.
func Any[T Object](r *Reader) bool {
	b := bucket{index: byKind, kind: KindOf[T]()}
	r.note(b)
	return r.view.shelf(b).len() > 0
}

// InNamespace returns a namespace's objects of a kind; with T = Object, of every kind.
func InNamespace[T Object](r *Reader, namespace string) []T {
	return list[T](r, bucket{byNamespace, KindOf[T](), namespace, ""})
}

// ControlledBy returns the objects whose controller is the namespaced owner.
func ControlledBy[T Object](r *Reader, owner Object) []T {
	return list[T](r, bucket{byController, KindOf[T](), owner.GetNamespace(), string(owner.GetUID())})
}

// Orphans returns a namespace's objects that have no controller, and that the selector picks.
func Orphans[T Object](r *Reader, namespace string, selector labels.Selector) []T {
	return selected[T](r, bucket{byController, KindOf[T](), namespace, ""}, byOrphanLabel, selector)
}

// Dependents returns the objects of any kind that name owner in a reference.
func (r *Reader) Dependents(owner types.UID) []Object {
	return list[Object](r, bucket{index: byOwner, value: string(owner)})
}

// PodsOn returns the pods bound to a node; with "", those bound to none.
func (r *Reader) PodsOn(node string) []*corev1.Pod { return podsByNode.Find(r, node) }

// Matching returns a namespace's objects that the selector picks.
func Matching[T Object](r *Reader, namespace string, selector labels.Selector) []T {
	return selected[T](r, bucket{byNamespace, KindOf[T](), namespace, ""}, byLabel, selector)
}

// selected reads the narrowest bucket that holds all that the selector picks from whole.
func selected[T Object](r *Reader, whole bucket, labelled index, selector labels.Selector) []T {
	narrowest := whole
	requirements, _ := selector.Requirements()
	for _, requirement := range requirements {
		value, exact := selector.RequiresExactMatch(requirement.Key())
		candidate := bucket{labelled, whole.kind, whole.namespace, requirement.Key() + "=" + value}
		if exact && labelIndexed[whole.kind] && r.view.shelf(candidate).len() <= r.view.shelf(narrowest).len() {
			narrowest = candidate
		}
	}
	return slices.DeleteFunc(list[T](r, narrowest), func(object T) bool {
		return !selector.Matches(labels.Set(object.GetLabels()))
	})
}

func list[T Object](r *Reader, b bucket) []T {
	r.note(b)
	s := r.view.shelf(b)
	objects := make([]T, 0, s.len())
	if s.len() > 0 {
		s.members.Ascend(func(c *cell) bool {
			if object, ok := c.object.(T); ok {
				objects = append(objects, object)
			}
			return true
		})
	}
	return objects
}

func (r *Reader) note(b bucket) {
	if r.reads != nil {
		*r.reads = append(*r.reads, b)
	}
}
