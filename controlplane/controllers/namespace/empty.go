package namespace

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// emptier holds the stored kinds by name.
type emptier map[string]*kinds.Kind

// resourceOf returns nothing for an object that is only in memory.
func (e emptier) resourceOf(object view.Object) schema.GroupResource {
	if custom, is := object.(*view.Custom); is {
		return schema.ParseGroupResource(custom.Definition)
	}
	if kind := e[view.KeyOf(object).Kind]; kind != nil {
		return kind.GroupVersion.WithResource(kind.Resource).GroupResource()
	}
	return schema.GroupResource{}
}

func (e emptier) contents(r *view.Reader, namespace string) []view.Object {
	return slices.DeleteFunc(view.InNamespace[view.Object](r, namespace), func(object view.Object) bool { return e.resourceOf(object).Empty() })
}

func (e emptier) empty(pass plan.Pass, namespace *corev1.Namespace) (p plan.Plan) {
	contents := e.contents(pass.View, namespace.Name)
	if len(contents) == 0 {
		if i := slices.Index(namespace.Spec.Finalizers, corev1.FinalizerKubernetes); i >= 0 {
			emptied := namespace.DeepCopy()
			emptied.Spec.Finalizers = slices.Delete(emptied.Spec.Finalizers, i, i+1)
			p.Do(plan.Finalize, emptied)
			return p
		}
	}
	// Pods go first, so that they keep their Secrets, tokens and Services while
	// they stop; and their makers before them, or they would try to replace them.
	for _, first := range []func(view.Object) bool{e.makesPods, isPod} {
		p.Add(remove(slices.DeleteFunc(slices.Clone(contents), func(object view.Object) bool { return !first(object) })).Writes...)
	}
	if len(p.Writes) == 0 && !slices.ContainsFunc(contents, isPod) {
		p = remove(contents)
	}
	if len(p.Writes) == 0 {
		return e.report(namespace, contents, pass.Now)
	}
	return p
}

func isPod(object view.Object) bool {
	_, is := object.(*corev1.Pod)
	return is
}

func (e emptier) makesPods(object view.Object) bool {
	resource := e.resourceOf(object)
	return resource.Group == appsv1.GroupName || resource.Group == batchv1.GroupName || resource == corev1.Resource("replicationcontrollers")
}

func remove(objects []view.Object) (p plan.Plan) {
	for _, object := range objects {
		if object.GetDeletionTimestamp() == nil {
			p.Add(plan.Write{Verb: plan.Delete, Object: object, Options: metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}})
		}
	}
	return p
}

// report says in the namespace's conditions what it is waiting for.
func (e emptier) report(namespace *corev1.Namespace, contents []view.Object, now time.Time) (p plan.Plan) {
	resources, finalizers := map[string]int{}, map[string]int{}
	for _, object := range contents {
		if resource := e.resourceOf(object); object.GetDeletionTimestamp() != nil {
			resources[resource.Resource+"."+resource.Group]++
			for _, finalizer := range object.GetFinalizers() {
				finalizers[finalizer]++
			}
		}
	}
	content := corev1.NamespaceCondition{
		Type: corev1.NamespaceContentRemaining, Status: corev1.ConditionFalse, Reason: "ContentRemoved", Message: "All content successfully removed",
	}
	if len(resources) > 0 {
		content.Status, content.Reason = corev1.ConditionTrue, "SomeResourcesRemain"
		content.Message = "Some resources are remaining: " + listCounts("%s has %d resource instances", resources)
	}
	held := corev1.NamespaceCondition{
		Type: corev1.NamespaceFinalizersRemaining, Status: corev1.ConditionFalse, Reason: "ContentHasNoFinalizers", Message: "All content-preserving finalizers finished",
	}
	if len(finalizers) > 0 {
		held.Status, held.Reason = corev1.ConditionTrue, "SomeFinalizersRemain"
		held.Message = "Some content in the namespace has finalizers remaining: " + listCounts("%s in %d resource instances", finalizers)
	}
	updated := namespace.DeepCopy()
	for _, condition := range []corev1.NamespaceCondition{content, held} {
		setCondition(updated, condition, now)
	}
	if !slices.Equal(updated.Status.Conditions, namespace.Status.Conditions) {
		p.Do(plan.UpdateStatus, updated)
	}
	return p
}

func listCounts(format string, counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf(format, name, counts[name]))
	}
	return strings.Join(parts, ", ")
}

func setCondition(namespace *corev1.Namespace, condition corev1.NamespaceCondition, now time.Time) {
	condition.LastTransitionTime = metav1.NewTime(now)
	for i, old := range namespace.Status.Conditions {
		if old.Type == condition.Type {
			if old.Status == condition.Status {
				condition.LastTransitionTime = old.LastTransitionTime
			}
			namespace.Status.Conditions[i] = condition
			return
		}
	}
	namespace.Status.Conditions = append(namespace.Status.Conditions, condition)
}
