package definition

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

func planCleanup(pass plan.Pass, crd *definition) (p plan.Plan) {
	if crd.DeletionTimestamp == nil || !apihelpers.CRDHasFinalizer(crd, apiextensionsv1.CustomResourceCleanupFinalizer) {
		return p
	}
	objects := pass.View.OfKind(crd.Name, "")
	for _, object := range objects {
		if object.GetDeletionTimestamp() == nil {
			p.Add(plan.Write{Verb: plan.Delete, Object: object, Failed: plan.Warning(crd, "InstanceDeletionFailed", "could not delete "+view.KeyOf(object).String()+": {error}")})
		}
	}
	if len(objects) == 0 && !hasDependents(pass.View, crd) {
		released := crd.DeepCopy()
		apihelpers.CRDRemoveFinalizer(released, apiextensionsv1.CustomResourceCleanupFinalizer)
		p.Do(plan.Update, released)
	}
	return p
}

// planLeftover removes an object whose definition is gone: one that was created at the last
// moment, or whose definition's finalizer someone lifted. It would keep its namespace from going.
func planLeftover(pass plan.Pass) (p plan.Plan) {
	if object := pass.View.Object(pass.Subject); object != nil && pass.View.Lifecycle(view.KeyFor[*definition]("", pass.Subject.Kind)) == nil {
		p.Do(plan.Delete, object)
	}
	return p
}

// hasDependents reports whether the garbage collector has yet to deal with something that
// the definition's objects owned. Without the definition it could not tell that they are gone.
func hasDependents(r *view.Reader, crd *definition) bool {
	var stored []string
	for _, kind := range kinds.All() {
		stored = append(stored, kind.Name)
	}
	for _, other := range view.All[*definition](r) {
		stored = append(stored, other.Name)
	}
	names := func(ref metav1.OwnerReference) bool {
		return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind() == kindOf(crd)
	}
	depends := func(object view.Object) bool {
		inReach := object.GetNamespace() != "" || crd.Spec.Scope == apiextensionsv1.ClusterScoped
		return inReach && object.GetDeletionTimestamp() == nil && slices.ContainsFunc(object.GetOwnerReferences(), names)
	}
	return slices.ContainsFunc(stored, func(kind string) bool { return slices.ContainsFunc(r.OfKind(kind, ""), depends) })
}
