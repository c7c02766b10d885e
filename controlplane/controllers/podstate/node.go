package podstate

import (
	corev1 "k8s.io/api/core/v1"

	"coracle/internal/nodeready"
	"coracle/internal/nodeshutdown"
)

// NodeCondition returns the node's Ready condition, or nil. The node may be nil.
func NodeCondition(node *corev1.Node) *corev1.NodeCondition { return nodeready.Condition(node) }

// NodeReady reports whether the node's Ready condition is true.
func NodeReady(node *corev1.Node) bool { return nodeready.Is(node) }

// NodeLost reports whether the node's Ready condition is unknown, which it is once the node has gone silent.
func NodeLost(node *corev1.Node) bool {
	ready := NodeCondition(node)
	return ready != nil && ready.Status == corev1.ConditionUnknown
}

// NodeShuttingDown reports whether the node's last word is that its machine is shutting down.
func NodeShuttingDown(node *corev1.Node) bool {
	ready := NodeCondition(node)
	return ready != nil && nodeshutdown.Is(*ready)
}
