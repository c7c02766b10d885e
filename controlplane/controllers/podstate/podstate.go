// Package podstate answers the questions about a pod or a node that several
// controllers must answer alike.
package podstate

import (
	corev1 "k8s.io/api/core/v1"

	"coracle/internal/podcondition"
)

// Condition returns the pod's condition of that type, or nil.
func Condition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	return podcondition.Find(&pod.Status, kind)
}

// Ready reports whether the pod's Ready condition is true.
func Ready(pod *corev1.Pod) bool { return podcondition.Holds(pod, corev1.PodReady) }

// Finished reports whether the pod has succeeded or failed, for good.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// Active reports whether the pod is neither finished nor being deleted.
func Active(pod *corev1.Pod) bool { return !Finished(pod) && pod.DeletionTimestamp == nil }
