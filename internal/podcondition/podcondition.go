// Package podcondition reads a pod's conditions.
package podcondition

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Find returns the condition of that type, or nil.
func Find(status *corev1.PodStatus, kind corev1.PodConditionType) *corev1.PodCondition {
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return &status.Conditions[i]
	}
	return nil
}

// Of returns a copy of the condition of that type, which is empty if the pod has none.
func Of(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if found := Find(&pod.Status, kind); found != nil {
		return *found
	}
	return corev1.PodCondition{}
}

// Holds reports whether the condition of that type is true.
func Holds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	found := Find(&pod.Status, kind)
	return found != nil && found.Status == corev1.ConditionTrue
}
