// Package scalable finds the workloads that have a replica count.
package scalable

import (
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds"
	"coracle/controlplane/view"
)

// Workload is an object with a scale subresource.
type Workload struct {
	Object   view.Object
	Replicas int32
	Selector string
	scale    *kinds.Scale
}

// Find returns nil if there is no such object, or if its kind has no replica count.
func Find(r *view.Reader, apiVersion, kind, namespace, name string) *Workload {
	group := schema.FromAPIVersionAndKind(apiVersion, kind).Group
	for _, stored := range kinds.All() {
		if stored.Name != kind || stored.GroupVersion.Group != group || stored.Scale == nil {
			continue
		}
		if object := r.Object(view.Key{Kind: kind, Namespace: namespace, Name: name}); object != nil {
			replicas, _, selector := stored.Scale.Get(object.(runtime.Object))
			return &Workload{object, replicas, selector, stored.Scale}
		}
		return nil
	}
	return findCustom(r, schema.GroupKind{Group: group, Kind: kind}, namespace, name)
}

// Resized returns a copy of the object with a new replica count.
func (w *Workload) Resized(replicas int32) view.Object {
	object := w.Object.(runtime.Object).DeepCopyObject()
	w.scale.Set(object, replicas)
	return object.(view.Object)
}
