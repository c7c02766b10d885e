package podset

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/controllers/podstate"
)

// Restarts returns how often the pod's containers have restarted, all told.
func Restarts(pod *corev1.Pod) int {
	restarts := 0
	for _, status := range ContainerStatuses(pod) {
		restarts += int(status.RestartCount)
	}
	return restarts
}

// CrashLooping reports whether a container of the pod is waiting out a back-off.
func CrashLooping(pod *corev1.Pod) bool {
	return slices.ContainsFunc(ContainerStatuses(pod), func(status corev1.ContainerStatus) bool {
		return status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
	})
}

// ContainerStatuses returns those of the pod's init containers, and then the others.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	if len(pod.Status.InitContainerStatuses) == 0 {
		return pod.Status.ContainerStatuses
	}
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// UnreadySince returns when a pod that is not Ready last was, or else its creation.
func UnreadySince(pod *corev1.Pod) time.Time {
	if ready := podstate.Condition(pod, corev1.PodReady); ready != nil && pod.CreationTimestamp.Before(&ready.LastTransitionTime) {
		return ready.LastTransitionTime.Time
	}
	return pod.CreationTimestamp.Time
}
