package nodestatus

import corev1 "k8s.io/api/core/v1"

// Condition reports a condition that comes and goes. With no status, it has the server remove it.
func (r *Reporter) Condition(condition corev1.NodeCondition) { r.set(condition) }
