// Package podgc removes the pods that no node will ever finish off: those of a
// deleted or out-of-service node, and a lost node's that have stopped. It also caps
// each node's finished pods.
package podgc

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/controllers/disrupt"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	maxFinishedPerNode = 1000
	// joinPatience is how long a pod may name a node that has yet to join.
	joinPatience = 40 * time.Second
)

// Controllers look at each pod for a missing node, and at each node for the rest.
func Controllers() []plan.Controller {
	return []plan.Controller{plan.For("orphaned-pod-collector", planPod), plan.For("pod-garbage-collector", planNode)}
}

func planPod(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	node := view.Key{Kind: view.KindOf[*corev1.Node](), Name: pod.Spec.NodeName}
	if node.Name == "" || released(pod) || pass.View.Lifecycle(node) != nil {
		return p
	}
	neverStarted := pod.Status.StartTime == nil && pod.DeletionTimestamp == nil
	if due := pod.CreationTimestamp.Add(joinPatience); neverStarted && pass.Now.Before(due) {
		p.RecheckAt(due)
		return p
	}
	p.Add(disrupt.Writes(pass.Now, forced(pod, "node no longer exists"))...)
	return p
}

func planNode(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	outOfService := !podstate.NodeReady(node) && slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key == corev1.TaintNodeOutOfService
	})
	var removals []disrupt.Removal
	var finished []*corev1.Pod
	for _, pod := range pass.View.PodsOn(node.Name) {
		switch {
		case pod.DeletionTimestamp == nil && podstate.Finished(pod):
			finished = append(finished, pod)
		case pod.DeletionTimestamp == nil || released(pod):
		case podstate.NodeLost(node) && podstate.Finished(pod): // the node said that it had stopped, and then went silent
			removals = append(removals, disrupt.Removal{Pod: pod, Force: true})
		case outOfService:
			removals = append(removals, forced(pod, "node is out of service"))
		}
	}
	if surplus := len(finished) - maxFinishedPerNode; surplus > 0 {
		slices.SortStableFunc(finished, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
		for _, pod := range finished[:surplus] {
			removals = append(removals, disrupt.Removal{Pod: pod})
		}
	}
	p.Add(disrupt.Writes(pass.Now, removals...)...)
	return p
}

// released reports whether the pod is over, and only finalizers keep it.
func released(pod *corev1.Pod) bool {
	return podstate.Finished(pod) && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

func forced(pod *corev1.Pod, why string) disrupt.Removal {
	return disrupt.Removal{Pod: pod, Reason: "DeletionByPodGC", Message: "PodGC: " + why, Force: true}
}
