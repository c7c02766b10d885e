package volumes

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/claimrules"
)

// planPod makes the claims of a pod's ephemeral volumes, and selects the node for
// the claims of a pod that did not go through the scheduler.
func planPod(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	if !podstate.Active(pod) || pod.Status.Phase == corev1.PodRunning {
		return p
	}
	for _, use := range claimrules.Uses(pod) {
		claim := view.Get[*corev1.PersistentVolumeClaim](pass.View, pod.Namespace, use.Claim)
		switch {
		case claim == nil && use.Template != nil:
			p.Add(plan.Write{Verb: plan.Create, Object: ephemeralClaim(pod, use), Failed: plan.Warning(pod, "FailedBinding", "{error}")})
		case claim == nil || claim.Spec.VolumeName != "" || metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnSelectedNode):
		case pod.Spec.NodeName != "" && view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName) != nil:
			p.Do(plan.Update, claimrules.Select(claim, pod.Spec.NodeName))
		}
	}
	return p
}

func ephemeralClaim(pod *corev1.Pod, use claimrules.Use) *corev1.PersistentVolumeClaim {
	template := use.Template.DeepCopy()
	return &corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: use.Claim, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}}
}
