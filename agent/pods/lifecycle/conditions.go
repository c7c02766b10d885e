package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/podcondition"
)

func (s *State) conditions(phase corev1.PodPhase, previous *corev1.PodStatus, now time.Time) []corev1.PodCondition {
	containers := s.containersReady(phase)
	conditions := []corev1.PodCondition{
		verdict(corev1.PodReadyToStartContainers, s.IP != "" && !s.Finished(), "", ""),
		s.initialized(phase),
		s.podReady(containers),
		containers,
		verdict(corev1.PodScheduled, true, "", ""),
	}
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = s.Pod.Generation, stamp(now)
		if old := podcondition.Find(previous, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	return conditions
}

// verdict gives the reason and the message only to a false condition.
func verdict(kind corev1.PodConditionType, holds bool, reason, message string) corev1.PodCondition {
	if holds {
		return corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue}
	}
	return corev1.PodCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message}
}

func (s *State) initialized(phase corev1.PodPhase) corev1.PodCondition {
	var incomplete []string
	// A pod that initializes again after a reboot stays initialized.
	if !slices.ContainsFunc(s.Containers, func(c *Container) bool { return c.Role == Main && c.Last() != nil }) {
		for _, c := range s.Containers[s.gate():] {
			if c.Role == Init || c.Role == Sidecar {
				incomplete = append(incomplete, c.Spec.Name)
			}
		}
	}
	result := verdict(corev1.PodInitialized, incomplete == nil, "ContainersNotInitialized", fmt.Sprint("containers with incomplete status: ", incomplete))
	if phase == corev1.PodSucceeded {
		result.Reason = "PodCompleted"
	}
	return result
}

func (s *State) containersReady(phase corev1.PodPhase) corev1.PodCondition {
	switch phase {
	case corev1.PodSucceeded:
		return verdict(corev1.ContainersReady, false, "PodCompleted", "")
	case corev1.PodFailed:
		return verdict(corev1.ContainersReady, false, "PodFailed", "")
	}
	var unready []string
	for _, c := range s.Containers {
		if c.longLived() && !c.ready() {
			unready = append(unready, c.Spec.Name)
		}
	}
	return verdict(corev1.ContainersReady, unready == nil, "ContainersNotReady", fmt.Sprint("containers with unready status: ", unready))
}

func (s *State) podReady(containers corev1.PodCondition) corev1.PodCondition {
	if containers.Status != corev1.ConditionTrue {
		return verdict(corev1.PodReady, false, containers.Reason, containers.Message)
	}
	var closed []string
	for _, gate := range s.Pod.Spec.ReadinessGates {
		if c := podcondition.Find(&s.Pod.Status, gate.ConditionType); c == nil {
			closed = append(closed, fmt.Sprintf("corresponding condition of pod readiness gate %q does not exist.", gate.ConditionType))
		} else if c.Status != corev1.ConditionTrue {
			closed = append(closed, fmt.Sprintf("the status of pod readiness gate %q is not \"True\", but %v", gate.ConditionType, c.Status))
		}
	}
	return verdict(corev1.PodReady, closed == nil, "ReadinessGatesNotReady", strings.Join(closed, ", "))
}
