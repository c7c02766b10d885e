package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/internal/podcondition"
)

// Pods is the table of pods.
func Pods() Table[*corev1.Pod] {
	return aged(
		text("Ready", podReadiness),
		text("Status", podStatus),
		text("Restarts", podRestarts),
		text("IP", func(p *corev1.Pod) string { return orNone(p.Status.PodIP) }).wide(),
		text("Node", func(p *corev1.Pod) string { return orNone(p.Spec.NodeName) }).wide(),
		text("Nominated Node", func(p *corev1.Pod) string { return orNone(p.Status.NominatedNodeName) }).wide(),
		text("Readiness Gates", readinessGates).wide(),
	)
}

// PodTemplates is the table of stand-alone templates.
func PodTemplates() Table[*corev1.PodTemplate] {
	return Table[*corev1.PodTemplate]{
		name[*corev1.PodTemplate](),
		text("Containers", func(t *corev1.PodTemplate) string { return containerNames(&t.Template.Spec) }),
		text("Images", func(t *corev1.PodTemplate) string { return containerImages(&t.Template.Spec) }),
		text("Pod Labels", func(t *corev1.PodTemplate) string { return labels.FormatLabels(t.Template.Labels) }),
	}
}

func podReadiness(pod *corev1.Pod) string {
	ready, total := 0, len(pod.Spec.Containers)
	for _, container := range pod.Spec.InitContainers {
		if isSidecar(pod, container.Name) {
			total++
		}
	}
	// A silent node's last word on its containers is out of date.
	stale := podcondition.Of(pod, corev1.PodReady).Reason == "NodeNotReady"
	for _, status := range lastingStatuses(pod) {
		if status.Ready && status.State.Running != nil && !stale {
			ready++
		}
	}
	return fmt.Sprintf("%d/%d", ready, total)
}

// podRestarts counts the restarts of the init containers while they hold the
// pod up, and afterwards those of the containers that last.
func podRestarts(pod *corev1.Pod) string {
	statuses := lastingStatuses(pod)
	if blocker := blockingInit(pod); blocker >= 0 && !podcondition.Holds(pod, corev1.PodInitialized) {
		statuses = pod.Status.InitContainerStatuses[:blocker+1]
	}
	var count int
	var last time.Time
	for _, status := range statuses {
		count += int(status.RestartCount)
		if ended := status.LastTerminationState.Terminated; ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	if count == 0 || last.IsZero() {
		return strconv.Itoa(count)
	}
	return fmt.Sprintf("%d (%s ago)", count, since(last))
}

// podStatus picks the one word that best says what is going on with a pod.
func podStatus(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil {
		if pod.Status.Reason == "NodeLost" {
			return "Unknown"
		}
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return "Terminating"
		}
	}
	overall := cmp.Or(pod.Status.Reason, string(pod.Status.Phase))
	if podcondition.Of(pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulingGated {
		overall = corev1.PodReasonSchedulingGated
	}
	if blocker := blockingInit(pod); blocker >= 0 {
		overall = "Init:" + initStatus(pod, blocker)
		if !podcondition.Holds(pod, corev1.PodInitialized) {
			return overall
		}
	}
	return cmp.Or(containersStatus(pod), overall)
}

func initStatus(pod *corev1.Pod, index int) string {
	reason := stateReason(pod.Status.InitContainerStatuses[index].State)
	if reason == "" || reason == "PodInitializing" {
		return fmt.Sprintf("%d/%d", index, len(pod.Spec.InitContainers))
	}
	return reason
}

// containersStatus says why the first container that is not running is not. A
// container that completed gives way to one that still serves or that failed.
func containersStatus(pod *corev1.Pod) string {
	var first, failure string
	serving := false
	for _, status := range pod.Status.ContainerStatuses {
		first = cmp.Or(first, stateReason(status.State))
		serving = serving || status.Ready && status.State.Running != nil
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			failure = cmp.Or(failure, stateReason(status.State))
		}
	}
	switch {
	case first != "Completed":
		return first
	case serving && podcondition.Holds(pod, corev1.PodReady):
		return "Running"
	case serving:
		return cmp.Or(failure, "NotReady")
	}
	return cmp.Or(failure, first)
}

func stateReason(state corev1.ContainerState) string {
	switch ended := state.Terminated; {
	case state.Waiting != nil:
		return state.Waiting.Reason
	case ended == nil:
		return ""
	case ended.Reason != "":
		return ended.Reason
	case ended.Signal != 0:
		return fmt.Sprintf("Signal:%d", ended.Signal)
	default:
		return fmt.Sprintf("ExitCode:%d", ended.ExitCode)
	}
}

// blockingInit returns the index of the init container that the pod waits for, or -1.
func blockingInit(pod *corev1.Pod) int {
	return slices.IndexFunc(pod.Status.InitContainerStatuses, func(status corev1.ContainerStatus) bool {
		succeeded := status.State.Terminated != nil && status.State.Terminated.ExitCode == 0
		serving := ptr.Deref(status.Started, false) && isSidecar(pod, status.Name)
		return !succeeded && !serving
	})
}

// lastingStatuses returns the statuses of the sidecars and the main containers.
func lastingStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	statuses := slices.Clip(pod.Status.ContainerStatuses)
	for _, status := range pod.Status.InitContainerStatuses {
		if isSidecar(pod, status.Name) {
			statuses = append(statuses, status)
		}
	}
	return statuses
}

func isSidecar(pod *corev1.Pod, name string) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		return c.Name == name && ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
	})
}

func readinessGates(pod *corev1.Pod) string {
	if len(pod.Spec.ReadinessGates) == 0 {
		return none
	}
	open := 0
	for _, gate := range pod.Spec.ReadinessGates {
		if podcondition.Holds(pod, gate.ConditionType) {
			open++
		}
	}
	return fmt.Sprintf("%d/%d", open, len(pod.Spec.ReadinessGates))
}
