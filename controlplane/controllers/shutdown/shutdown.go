// Package shutdown moves pods off a node whose machine is shutting down. They are
// deleted in the ordinary way, so the node's word that one has stopped is the proof that
// a StatefulSet waits for. A pod that nothing would replace elsewhere stays on its
// node, out of its Services, and starts again when the machine does.
package shutdown

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"

	"coracle/controlplane/controllers/disrupt"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// Controller deletes the pods that move.
func Controller() plan.Controller { return plan.For("node-shutdown-controller", planNode) }

func planNode(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	if !podstate.NodeShuttingDown(node) {
		return p
	}
	const why = "Pod was terminated in response to imminent node shutdown."
	var removals []disrupt.Removal
	for _, pod := range pass.View.PodsOn(node.Name) {
		if podstate.Active(pod) && moves(pass.View, pod, node) {
			removals = append(removals, disrupt.Removal{
				Pod: pod, Reason: corev1.PodReasonTerminationByKubelet, Message: why, Event: plan.Normal(pod, "NodeShutdown", why),
			})
		}
	}
	p.Add(disrupt.Writes(pass.Now, removals...)...)
	return p
}

// moves reports whether the pod has a controller whose next pod would not come straight back.
func moves(r *view.Reader, pod *corev1.Pod, node *corev1.Node) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || owner.Kind == view.KindOf[*appsv1.DaemonSet]() {
		return false
	}
	notReady := &corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, pod.Spec.Tolerations, notReady, false) {
		return false
	}
	if template := podstate.TemplateOf(r, pod); template != nil {
		return template.Spec.NodeName == ""
	}
	// Of another controller's pod, only its arrival since the shutdown began shows that it is pinned.
	return pod.CreationTimestamp.Before(&podstate.NodeCondition(node).LastTransitionTime)
}

// Stays reports whether the pod's node is shutting down, and will keep the pod.
func Stays(r *view.Reader, pod *corev1.Pod, node *corev1.Node) bool {
	return podstate.NodeShuttingDown(node) && podstate.Active(pod) && !moves(r, pod, node)
}

// AwaitsSuccessor reports whether a deleted pod is worth keeping in a Service that has no
// other: its node is shutting down, and a replacement can start while it still serves.
func AwaitsSuccessor(r *view.Reader, pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil || ref.Kind != view.KindOf[*appsv1.ReplicaSet]() && ref.Kind != view.KindOf[*corev1.ReplicationController]() ||
		!podstate.NodeShuttingDown(view.Get[*corev1.Node](r, "", pod.Spec.NodeName)) {
		return false
	}
	owner := r.Object(view.Key{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name})
	if owner == nil {
		return false
	}
	successors := slices.DeleteFunc(view.ControlledBy[*corev1.Pod](r, owner), func(sibling *corev1.Pod) bool { return !podstate.Active(sibling) })
	return len(successors) == 0 || slices.ContainsFunc(successors, func(successor *corev1.Pod) bool {
		scheduled := podstate.Condition(successor, corev1.PodScheduled)
		return scheduled == nil || scheduled.Status == corev1.ConditionTrue
	})
}

// Drained reports whether the node may stop its pods: those that move are deleted, and no node sends any new connections.
func Drained(r *view.Reader, name string) bool {
	node := view.Get[*corev1.Node](r, "", name)
	return podstate.NodeShuttingDown(node) && !slices.ContainsFunc(r.PodsOn(name), func(pod *corev1.Pod) bool {
		return podstate.Active(pod) && moves(r, pod, node) || view.Get[*reports.Routed](r, "", string(pod.UID)) != nil
	})
}

// Released reports whether the store knows that every deleted pod of the node has stopped.
func Released(r *view.Reader, name string) bool {
	return !slices.ContainsFunc(r.PodsOn(name), func(pod *corev1.Pod) bool {
		return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds > 0
	})
}
