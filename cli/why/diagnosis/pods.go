package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/internal/podcondition"
)

// patience is how long a step with no sign of trouble may take before it counts as a fault.
const patience = 30 * time.Second

func active(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func ready(pod *corev1.Pod) bool { return podcondition.Holds(pod, corev1.PodReady) }

func (e *exam) pod(pod *corev1.Pod) []Finding {
	return append(e.aboutPod(pod, e.podFaults(pod)...), e.heldDrain(pod)...)
}

// aboutPod lists a pod's findings under its workload, unless the question was about the pod.
func (e *exam) aboutPod(pod *corev1.Pod, found ...Finding) []Finding {
	for i := range found {
		found[i].Pods = []string{pod.Namespace + "/" + pod.Name}
	}
	if e.target == Object(pod) {
		return about(pod, found...)
	}
	return about(e.workload(pod), found...)
}

func (e *exam) podFaults(pod *corev1.Pod) []Finding {
	switch {
	case pod.Status.Phase == corev1.PodSucceeded:
		return nil
	case pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "":
		return []Finding{{
			Reason: "PodFailed", Problem: "failed with " + pod.Status.Reason,
			Cause: cmp.Or(pod.Status.Message, pod.Status.Reason), Fix: e.edit(e.workload(pod)),
		}}
	case pod.Spec.NodeName == "":
		return e.unscheduled(pod)
	case active(pod) && e.stranded(pod):
		return []Finding{e.waitsForNode(pod, pod.Spec.NodeName)}
	}
	var found []Finding
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		found = append(found, e.container(pod, status)...)
	}
	// A StatefulSet's rollout waits for a broken pod, even after the template is mended.
	if set, ok := e.controller(pod).(*appsv1.StatefulSet); ok && pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision {
		for i := range found {
			found[i].Details, found[i].Fix = append(found[i].Details, "the pod has an older template than its StatefulSet"), e.do("delete", pod)
		}
	}
	if found == nil && !ready(pod) {
		return []Finding{e.unready(pod)}
	}
	return found
}

// unready is for a pod none of whose containers shows a fault.
func (e *exam) unready(pod *corev1.Pod) Finding {
	workload, state := e.workload(pod), podcondition.Of(pod, corev1.PodReady)
	begun := slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(s corev1.ContainerStatus) bool { return s.ContainerID != "" })
	if mount := e.warning(pod, "", "FailedMount"); mount != nil && !begun {
		return e.misconfigured(pod, mount.Message)
	}
	if pod.Labels[gatedLabel] == "true" && pod.Status.PodIP == "" {
		if f, waits := e.waitsForFence(pod); waits {
			return f
		}
	}
	f := Finding{Reason: "NotReady", Problem: "not ready", Cause: cmp.Or(state.Message, "its node has not started it"), Fix: e.edit(workload), root: string(workload.GetUID())}
	allowed := patience
	for _, c := range pod.Spec.Containers {
		for _, probe := range []*corev1.Probe{c.StartupProbe, c.ReadinessProbe} {
			if probe != nil {
				allowed += time.Duration(probe.InitialDelaySeconds) * time.Second
			}
		}
	}
	running := slices.IndexFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.State.Running != nil && !s.Ready })
	switch warning := e.warning(pod, "", ""); {
	case state.Reason == "ReadinessGatesNotReady":
	case running >= 0:
		name := pod.Status.InitContainerStatuses[running].Name
		f.Cause, f.Log = fmt.Sprintf("init container %s has not finished", name), &Log{pod, name, false}
	case warning != nil && !begun:
		f.Cause = warning.Message
	case !begun:
		f.Cause, f.Fix = "node "+pod.Spec.NodeName+" is still preparing its images, volumes or network", e.do("describe", pod)
	}
	if f.passing = e.since(pod.CreationTimestamp) < allowed || e.since(state.LastTransitionTime) < allowed; f.passing {
		f.Problem = "still starting"
	}
	return f
}
