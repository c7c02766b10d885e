package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/fence/identity"
	"coracle/controlplane/view"
)

// defaultTolerationSeconds is how long a pod stays on a node that is not ready.
const defaultTolerationSeconds = 300

func admitPod(r *view.Reader, pod *corev1.Pod) error {
	if err := applyServiceAccount(r, pod); err != nil {
		return err
	}
	if err := applyRuntimeClass(r, &pod.Spec); err != nil {
		return err
	}
	setDefaultResources(r, pod)
	addDefaultTolerations(pod)
	identity.Mark(r, pod, nil)
	return resolvePriority(r, pod)
}

// keepAdmitted lets an update leave out what admission added at creation.
func keepAdmitted(pod, old *corev1.Pod) {
	addDefaultTolerations(pod)
	if pod.Spec.Priority == nil {
		pod.Spec.Priority = old.Spec.Priority
	}
	if pod.Spec.PreemptionPolicy == nil {
		pod.Spec.PreemptionPolicy = old.Spec.PreemptionPolicy
	}
}

func addDefaultTolerations(pod *corev1.Pod) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covered := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		})
		if !covered {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
				TolerationSeconds: new(int64(defaultTolerationSeconds)),
			})
		}
	}
}
