package kinds

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/kinds/defaults"
)

// prepareNamespace holds a namespace until its content is gone. Only the
// finalize subresource can release it.
func prepareNamespace(namespace, old *corev1.Namespace) {
	defaults.Namespace(namespace) // a generated name is known only now
	if old != nil {
		namespace.Spec.Finalizers = old.Spec.Finalizers
	} else if !slices.Contains(namespace.Spec.Finalizers, corev1.FinalizerKubernetes) {
		namespace.Spec.Finalizers = append(namespace.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
}

func prepareFinalize(namespace, old *corev1.Namespace) { namespace.Status = old.Status }

func prepareVolume(volume, old *corev1.PersistentVolume) {
	if old == nil {
		volume.Status = corev1.PersistentVolumeStatus{Phase: corev1.VolumePending, LastPhaseTransitionTime: new(metav1.Now())}
	}
}

func prepareVolumeStatus(volume, old *corev1.PersistentVolume) {
	volume.Spec = old.Spec
	status := &volume.Status
	status.LastPhaseTransitionTime = cmp.Or(status.LastPhaseTransitionTime, old.Status.LastPhaseTransitionTime)
	if status.Phase != old.Status.Phase && status.LastPhaseTransitionTime.Equal(old.Status.LastPhaseTransitionTime) {
		status.LastPhaseTransitionTime = new(metav1.Now())
	}
}

func prepareClaim(claim, old *corev1.PersistentVolumeClaim) {
	if old == nil {
		claim.Status.Phase = corev1.ClaimPending
	}
}
