package volumes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/claimrules"
	"coracle/internal/localvolume"
)

// planPod makes the claims of a pod's ephemeral volumes, selects the node for the
// claims of a pod that did not go through the scheduler, and notes which volumes it has run with.
func planPod(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	if pod.Status.Phase == corev1.PodRunning || ranContainers(pod) {
		return markUsed(pass.View, pod)
	}
	if !podstate.Active(pod) {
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

// ranContainers reports whether the pod is over, and did get as far as its mounts.
func ranContainers(pod *corev1.Pod) bool {
	return podstate.Finished(pod) && slices.ContainsFunc(pod.Status.ContainerStatuses, func(status corev1.ContainerStatus) bool {
		return status.ContainerID != ""
	})
}

func markUsed(r *view.Reader, pod *corev1.Pod) (p plan.Plan) {
	for _, use := range claimrules.Uses(pod) {
		claim := view.Get[*corev1.PersistentVolumeClaim](r, pod.Namespace, use.Claim)
		if claim == nil || !mounted(pod, use.Volume) {
			continue
		}
		volume := view.Get[*corev1.PersistentVolume](r, "", claim.Spec.VolumeName)
		if volume != nil && isLocal(volume) && !metav1.HasAnnotation(volume.ObjectMeta, localvolume.UsedAnnotation) {
			used := volume.DeepCopy()
			used.Annotations[localvolume.UsedAnnotation] = "true"
			p.Do(plan.Update, used)
		}
	}
	return p
}

// mounted is false for a volume that no container mounts, whose folder may never have been made.
func mounted(pod *corev1.Pod, volume string) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(container corev1.Container) bool {
		return slices.ContainsFunc(container.VolumeMounts, func(mount corev1.VolumeMount) bool { return mount.Name == volume })
	})
}

func ephemeralClaim(pod *corev1.Pod, use claimrules.Use) *corev1.PersistentVolumeClaim {
	template := use.Template.DeepCopy()
	return &corev1.PersistentVolumeClaim{Spec: template.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: pod.Namespace, Name: use.Claim, Labels: template.Labels, Annotations: template.Annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(pod, corev1.SchemeGroupVersion.WithKind("Pod"))},
	}}
}
