package scene

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"
)

// State is the mark on a pod's tile.
type State string

// The states.
const (
	Ready    State = "ready"
	Starting State = "starting"
	Failing  State = "failing"
	Stopping State = "stopping"
	Stranded State = "stranded"
	Done     State = "done"
)

// Pod is a tile of the board.
type Pod struct {
	Node     string `json:"node"`
	Workload string `json:"workload"`
	Revision int64  `json:"revision"`
	State    State  `json:"state"`
	// Status is the state in Kubernetes' words, such as CrashLoopBackOff.
	Status   string `json:"status"`
	Restarts int32  `json:"restarts"`
}

func podOf(pod *corev1.Pod, h history, nodeLost bool) Pod {
	shown := Pod{Node: pod.Spec.NodeName}
	shown.Workload, shown.Revision = h.originOf(pod)
	containers := slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
	for _, container := range containers {
		shown.Restarts += container.RestartCount
	}
	shown.State, shown.Status = stateOf(pod, containers, nodeLost)
	return shown
}

func stateOf(pod *corev1.Pod, containers []corev1.ContainerStatus, nodeLost bool) (State, string) {
	switch trouble := troubleOf(containers); {
	case pod.DeletionTimestamp != nil:
		return Stopping, "Terminating"
	case pod.Status.Phase == corev1.PodSucceeded:
		return Done, "Completed"
	case pod.Status.Phase == corev1.PodFailed:
		return Failing, cmp.Or(pod.Status.Reason, trouble, "Failed")
	case nodeLost:
		return Stranded, "Node not ready"
	case podutils.IsPodReady(pod):
		return Ready, "Ready"
	case trouble != "":
		return Failing, trouble
	case pod.Status.Phase == corev1.PodRunning:
		return Starting, "Not ready"
	}
	return Starting, "Pending"
}

func troubleOf(containers []corev1.ContainerStatus) string {
	for _, container := range containers {
		if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing" {
			return waiting.Reason
		}
		if ended := container.State.Terminated; ended != nil && ended.ExitCode != 0 {
			return cmp.Or(ended.Reason, "Error")
		}
	}
	return ""
}
