// Package nodehealth keeps each Node's status and built-in taints in line with
// what its agent reports, or with its silence. With every node silent it does
// nothing, because the fault is then more likely the server's own.
package nodehealth

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// firewallBlocks is a condition that an agent reports only once it has seen it hold.
const firewallBlocks corev1.NodeConditionType = "FirewallBlocksPods"

// Controller returns the node health controller.
func Controller() plan.Controller { return plan.For("node-controller", planNode) }

func planNode(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	next := node.DeepCopy()
	silence := view.Get[*reports.Silence](pass.View, "", node.Name)
	report := view.Get[*reports.NodeReport](pass.View, "", node.Name)
	switch {
	case silence == nil && report != nil:
		takeReport(&next.Status, report.Status.DeepCopy(), pass.Now)
	case silence != nil && silence.Lost && anyNodeHeard(pass.View):
		markUnknown(&next.Status, pass.Now)
	}
	// One write cannot change both, so taints come before the status that calls for them, and
	// go after it. Whoever sees a condition also sees its taints.
	wanted := taints(next, pass.Now)
	missing := slices.DeleteFunc(slices.Clone(wanted), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
	})
	switch changed := !equality.Semantic.DeepEqual(next.Status, node.Status); {
	case changed && len(missing) == 0:
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: next, Done: transition(node, next)})
	case changed:
		next = node.DeepCopy()
		next.Spec.Taints = append(next.Spec.Taints, missing...)
		p.Do(plan.Update, next)
	case !equality.Semantic.DeepEqual(wanted, node.Spec.Taints):
		next.Spec.Taints = wanted
		p.Do(plan.Update, next)
	}
	return p
}

func anyNodeHeard(r *view.Reader) bool {
	return slices.ContainsFunc(view.All[*reports.NodeReport](r), func(report *reports.NodeReport) bool {
		return view.Get[*reports.Silence](r, "", report.Name) == nil
	})
}

// takeReport keeps the resources and conditions that others have added.
func takeReport(status, reported *corev1.NodeStatus, now time.Time) {
	status.Addresses, status.NodeInfo, status.DaemonEndpoints = reported.Addresses, reported.NodeInfo, reported.DaemonEndpoints
	capacity := corev1.ResourceList{}
	maps.Copy(capacity, status.Capacity)
	maps.Copy(capacity, reported.Capacity)
	status.Capacity, status.Allocatable = capacity, capacity.DeepCopy()
	maps.Copy(status.Allocatable, reported.Allocatable)
	// An agent that has restarted and is Ready has looked at the firewall afresh.
	if conditionStatus(reported, corev1.NodeReady) != "" && conditionStatus(reported, firewallBlocks) == "" {
		status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == firewallBlocks })
	}
	for _, condition := range reported.Conditions {
		if condition.Status == "" {
			status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition.Type })
		} else {
			setCondition(status, condition, now)
		}
	}
}

func markUnknown(status *corev1.NodeStatus, now time.Time) {
	for _, kind := range []corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeReady} {
		if kind == corev1.NodeReady || conditionStatus(status, kind) != "" {
			setCondition(status, corev1.NodeCondition{
				Type: kind, Status: corev1.ConditionUnknown, Reason: "NodeStatusUnknown", Message: "The node's agent stopped sending heartbeats.",
			}, now)
		}
	}
}

func setCondition(status *corev1.NodeStatus, condition corev1.NodeCondition, now time.Time) {
	condition.LastHeartbeatTime, condition.LastTransitionTime = metav1.NewTime(now), metav1.NewTime(now)
	for i, old := range status.Conditions {
		if old.Type != condition.Type {
			continue
		}
		if old.Status == condition.Status {
			condition.LastHeartbeatTime, condition.LastTransitionTime = old.LastHeartbeatTime, old.LastTransitionTime
		}
		status.Conditions[i] = condition
		return
	}
	status.Conditions = append(status.Conditions, condition)
}

// conditionStatus is empty for a condition that the node lacks.
func conditionStatus(status *corev1.NodeStatus, kind corev1.NodeConditionType) corev1.ConditionStatus {
	for _, condition := range status.Conditions {
		if condition.Type == kind {
			return condition.Status
		}
	}
	return ""
}

func transition(old, next *corev1.Node) *plan.Event {
	was := conditionStatus(&old.Status, corev1.NodeReady) == corev1.ConditionTrue
	is := conditionStatus(&next.Status, corev1.NodeReady) == corev1.ConditionTrue
	if was == is {
		return nil
	}
	reason := "NodeNotReady"
	if is {
		reason = "NodeReady"
	}
	return plan.Normal(old, reason, "Node "+old.Name+" status is now: "+reason)
}
