// Package nodeready reads a Node's Ready condition.
package nodeready

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Condition returns the node's Ready condition, or nil. The node may be nil.
func Condition(node *corev1.Node) *corev1.NodeCondition {
	if node == nil {
		return nil
	}
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return nil
}

// Is reports whether the node's Ready condition is true.
func Is(node *corev1.Node) bool {
	ready := Condition(node)
	return ready != nil && ready.Status == corev1.ConditionTrue
}
