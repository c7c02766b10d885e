// Package nodeshutdown is how a node says that its machine is shutting down.
package nodeshutdown

import corev1 "k8s.io/api/core/v1"

// Condition is the node's Ready condition from then on, as Kubernetes words it.
func Condition() corev1.NodeCondition {
	return corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Reason: "KubeletNotReady", Message: "node is shutting down"}
}

// Is says whether a condition is that one.
func Is(condition corev1.NodeCondition) bool {
	own := Condition()
	return condition.Type == own.Type && condition.Status == own.Status && condition.Message == own.Message
}
