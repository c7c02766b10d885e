package podstate

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/nodeshutdown"
)

// NodeCondition returns the node's Ready condition, or nil. The node may be nil.
func NodeCondition(node *corev1.Node) *corev1.NodeCondition {
	if node == nil {
		return nil
	}
	i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })
	if i < 0 {
		return nil
	}
	return &node.Status.Conditions[i]
}

// NodeReady reports whether the node's Ready condition is true.
func NodeReady(node *corev1.Node) bool { return readyIs(node, corev1.ConditionTrue) }

// NodeLost reports whether the node's Ready condition is unknown, which it is once the node has gone silent.
func NodeLost(node *corev1.Node) bool { return readyIs(node, corev1.ConditionUnknown) }

// NodeShuttingDown reports whether the node's last word is that its machine is shutting down.
func NodeShuttingDown(node *corev1.Node) bool {
	ready := NodeCondition(node)
	return ready != nil && nodeshutdown.Is(*ready)
}

func readyIs(node *corev1.Node, status corev1.ConditionStatus) bool {
	ready := NodeCondition(node)
	return ready != nil && ready.Status == status
}
