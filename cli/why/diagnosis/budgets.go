package diagnosis

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// heldDrain reports the budgets that keep a pod on a cordoned node, which is all that a drain leaves to be seen.
func (e *exam) heldDrain(pod *corev1.Pod) (found []Finding) {
	node := named[*corev1.Node](e, "", pod.Spec.NodeName)
	if node == nil || !node.Spec.Unschedulable || !active(pod) || pod.Status.Phase != corev1.PodRunning || kindOf(e.workload(pod)) == "DaemonSet" {
		return nil
	}
	for _, budget := range all[*policyv1.PodDisruptionBudget](e, pod.Namespace) {
		status := budget.Status
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		evictable := status.DisruptionsAllowed > 0 || !ready(pod) && status.CurrentHealthy >= status.DesiredHealthy
		if err != nil || evictable || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		looser := tree{"minAvailable": max(status.CurrentHealthy-1, 0)}
		if budget.Spec.MaxUnavailable != nil {
			looser = tree{"maxUnavailable": status.ExpectedPods - status.CurrentHealthy + 1}
		}
		found = append(found, about(budget, Finding{
			Reason: "DrainBlocked", Problem: "holds the drain of node " + node.Name, Pods: []string{pod.Namespace + "/" + pod.Name},
			Cause: fmt.Sprintf("budget %s allows no eviction: it needs %d healthy pods, and has %d", budget.Name, status.DesiredHealthy, status.CurrentHealthy),
			Fix:   e.merge(budget, looser, "spec"),
		})...)
	}
	return found
}

func (e *exam) budget(budget *policyv1.PodDisruptionBudget) (found []Finding) {
	if e.target != Object(budget) {
		return nil // its pods tell
	}
	for _, pod := range all[*corev1.Pod](e, budget.Namespace) {
		for _, f := range e.heldDrain(pod) {
			if f.Object == nameOf(budget) {
				found = append(found, f)
			}
		}
	}
	if found == nil && budget.Status.DisruptionsAllowed == 0 && budget.Status.ExpectedPods > 0 {
		return note(budget, "allows no eviction now, and would hold a drain")
	}
	return found
}
