// Package garbage deletes objects whose owners are gone, and carries out
// foreground and orphaning deletions. It can trust an owner's absence because the
// view is one state of all kinds; an owner of a kind that is neither built in nor
// defined counts as alive.
package garbage

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/controlplane/controllers/definition"
	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// collector knows, for each stored kind, whether it is namespaced.
type collector map[schema.GroupKind]bool

// Controller collects custom objects and those of the stored kinds.
func Controller(stored []*kinds.Kind) plan.Controller {
	c := collector{}
	names := []string{view.AnyCustomKind}
	for _, kind := range stored {
		c[kind.GroupVersion.WithKind(kind.Name).GroupKind()] = kind.Namespaced
		names = append(names, kind.Name)
	}
	return plan.Controller{Name: "garbage-collector", Kinds: names, Plan: c.plan}
}

func (c collector) plan(pass plan.Pass) plan.Plan {
	switch object := pass.View.Object(pass.Subject); {
	case object == nil:
		return plan.Plan{}
	case object.GetDeletionTimestamp() == nil:
		return c.collect(pass.View, object)
	case finalizing(object, metav1.FinalizerOrphanDependents):
		return orphan(pass.View, object)
	case finalizing(object, metav1.FinalizerDeleteDependents):
		return awaitDependents(pass.View, object)
	}
	return plan.Plan{}
}

func finalizing(object view.Object, finalizer string) bool {
	return object.GetDeletionTimestamp() != nil && slices.Contains(object.GetFinalizers(), finalizer)
}

// collect deletes an object that no owner wants, or else drops the owners that don't.
func (c collector) collect(r *view.Reader, object view.Object) (p plan.Plan) {
	var lapsed []types.UID
	awaited := false
	for _, ref := range object.GetOwnerReferences() {
		owner, known := c.owner(r, object, ref)
		waiting := owner != nil && finalizing(owner, metav1.FinalizerDeleteDependents)
		if waiting || known && owner == nil {
			lapsed, awaited = append(lapsed, ref.UID), awaited || waiting
		}
	}
	switch {
	case len(lapsed) == 0:
	case len(lapsed) < len(object.GetOwnerReferences()):
		p.Do(plan.Update, disowned(object, lapsed...))
	default:
		p.Add(plan.Write{Verb: plan.Delete, Object: object, Options: metav1.DeleteOptions{
			PropagationPolicy: new(propagation(r, object, awaited)),
			// It may have been given a living owner since.
			Preconditions: &metav1.Preconditions{ResourceVersion: new(object.GetResourceVersion())},
		}})
	}
	return p
}

// owner returns nil for an owner that is gone. Known is false when there is no telling.
func (c collector) owner(r *view.Reader, object view.Object, ref metav1.OwnerReference) (owner view.Object, known bool) {
	kind, key := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind(), view.Key{Kind: ref.Kind, Name: ref.Name}
	namespaced, stored := c[kind]
	if !stored {
		if crd := definition.Of(r, kind); crd != nil {
			key.Kind, namespaced, stored = crd.Name, crd.Spec.Scope == apiextensionsv1.NamespaceScoped, true
		}
	}
	if !stored || namespaced && object.GetNamespace() == "" {
		return nil, false
	}
	if namespaced {
		key.Namespace = object.GetNamespace()
	}
	if owner := r.Lifecycle(key); owner != nil && owner.GetUID() == ref.UID {
		return owner, true
	}
	return nil, true
}

func propagation(r *view.Reader, object view.Object, awaited bool) metav1.DeletionPropagation {
	switch finalizers := object.GetFinalizers(); {
	case slices.Contains(finalizers, metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(finalizers, metav1.FinalizerDeleteDependents), awaited && len(dependents(r, object)) > 0:
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// dependents leaves out objects that are only in memory, and those of another
// namespace, whose reference cannot mean this owner.
func dependents(r *view.Reader, owner view.Object) []view.Object {
	return slices.DeleteFunc(r.Dependents(owner.GetUID()), func(object view.Object) bool {
		return object.GetResourceVersion() == "" || owner.GetNamespace() != "" && owner.GetNamespace() != object.GetNamespace()
	})
}

// orphan lets the owner go only in a pass that sees no dependent left, so that
// one made in the meantime is kept too.
func orphan(r *view.Reader, owner view.Object) (p plan.Plan) {
	for _, dependent := range dependents(r, owner) {
		p.Do(plan.Update, disowned(dependent, owner.GetUID()))
	}
	if len(p.Writes) == 0 {
		p.Do(plan.Update, finalized(owner, metav1.FinalizerOrphanDependents))
	}
	return p
}

// awaitDependents only waits: each dependent's own pass deletes it.
func awaitDependents(r *view.Reader, owner view.Object) (p plan.Plan) {
	if !blocked(r, owner) {
		p.Do(plan.Update, finalized(owner, metav1.FinalizerDeleteDependents))
	}
	return p
}

// blocked reports whether a dependent holds the owner up. Objects that own each
// other in a ring would wait for ever, so one that waits for the owner does not count.
func blocked(r *view.Reader, owner view.Object) bool {
	return slices.ContainsFunc(blockers(r, owner), func(dependent view.Object) bool {
		return !waitsFor(r, dependent, owner.GetUID(), sets.New(owner.GetUID()))
	})
}

func waitsFor(r *view.Reader, object view.Object, target types.UID, seen sets.Set[types.UID]) bool {
	if seen.Has(object.GetUID()) || !finalizing(object, metav1.FinalizerDeleteDependents) {
		return object.GetUID() == target
	}
	seen.Insert(object.GetUID())
	return slices.ContainsFunc(blockers(r, object), func(next view.Object) bool { return waitsFor(r, next, target, seen) })
}

func blockers(r *view.Reader, owner view.Object) []view.Object {
	return slices.DeleteFunc(dependents(r, owner), func(dependent view.Object) bool {
		return !slices.ContainsFunc(dependent.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.GetUID() && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
		})
	})
}

func disowned(object view.Object, owners ...types.UID) view.Object {
	object = clone(object)
	object.SetOwnerReferences(slices.DeleteFunc(object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		return slices.Contains(owners, ref.UID)
	}))
	return object
}

func finalized(object view.Object, finalizer string) view.Object {
	object = clone(object)
	object.SetFinalizers(slices.DeleteFunc(object.GetFinalizers(), func(other string) bool { return other == finalizer }))
	return object
}

func clone(object view.Object) view.Object {
	return object.(runtime.Object).DeepCopyObject().(view.Object)
}
