package nodehealth

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// taints returns the node's taints with the built-in ones set to match its state.
func taints(node *corev1.Node, now time.Time) []corev1.Taint {
	ready := conditionStatus(&node.Status, corev1.NodeReady)
	holds := func(kind corev1.NodeConditionType) bool {
		return conditionStatus(&node.Status, kind) == corev1.ConditionTrue
	}
	result := slices.Clone(node.Spec.Taints)
	for _, rule := range []struct {
		key    string
		effect corev1.TaintEffect
		wanted bool
	}{
		{corev1.TaintNodeNotReady, corev1.TaintEffectNoSchedule, ready == "" || ready == corev1.ConditionFalse},
		{corev1.TaintNodeNotReady, corev1.TaintEffectNoExecute, ready == corev1.ConditionFalse},
		{corev1.TaintNodeUnreachable, corev1.TaintEffectNoSchedule, ready == corev1.ConditionUnknown},
		{corev1.TaintNodeUnreachable, corev1.TaintEffectNoExecute, ready == corev1.ConditionUnknown},
		{corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule, node.Spec.Unschedulable},
		{corev1.TaintNodeMemoryPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodeMemoryPressure)},
		{corev1.TaintNodeDiskPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodeDiskPressure)},
		{corev1.TaintNodePIDPressure, corev1.TaintEffectNoSchedule, holds(corev1.NodePIDPressure)},
		{corev1.TaintNodeNetworkUnavailable, corev1.TaintEffectNoSchedule, holds(corev1.NodeNetworkUnavailable)},
	} {
		taint := corev1.Taint{Key: rule.key, Effect: rule.effect, TimeAdded: new(metav1.NewTime(now))}
		same := func(other corev1.Taint) bool { return other.MatchTaint(&taint) }
		if !rule.wanted {
			result = slices.DeleteFunc(result, same)
		} else if !slices.ContainsFunc(result, same) {
			result = append(result, taint)
		}
	}
	return result
}
