package lifecycle

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/agent/runtime"
)

const idPrefix = "containerd://"

func containerStatuses(status *corev1.PodStatus) []corev1.ContainerStatus {
	return slices.Concat(status.InitContainerStatuses, status.ContainerStatuses, status.EphemeralContainerStatuses)
}

// recall fills in, from the stored status, what only an earlier agent saw.
func (s *State) recall(now time.Time) {
	if stored := s.Pod.Status.StartTime; stored != nil {
		s.StartTime = stored.Time
	}
	for _, c := range s.Containers {
		for _, run := range c.Runs {
			if s.Pod.Status.StartTime == nil && !run.StartedAt.IsZero() && run.StartedAt.Before(s.StartTime) {
				s.StartTime = run.StartedAt
			}
		}
	}
	for _, stored := range containerStatuses(&s.Pod.Status) {
		if c := s.Container(stored.Name); c != nil && stored.ContainerID != "" {
			c.recall(stored, now)
		}
	}
}

func (c *Container) recall(stored corev1.ContainerStatus, now time.Time) {
	id := strings.TrimPrefix(stored.ContainerID, idPrefix)
	if last := c.Last(); last == nil || last.Attempt < stored.RestartCount {
		// The node has lost its record. The run still counts, and is not repeated unasked.
		c.Runs = append(c.Runs, &Run{ended: now, Container: runtime.Container{
			ID: id, Name: stored.Name, Attempt: stored.RestartCount, Image: c.Spec.Image, ImageName: stored.Image, ImageID: stored.ImageID,
			Exit: &runtime.Exit{Code: killedCode, Reason: unknownReason, Message: unknownMessage},
		}})
	}
	if run := c.Run(id); run != nil && stored.State.Running != nil {
		run.Hooked, run.Proven, run.Ready = true, ptr.Deref(stored.Started, false), stored.Ready
	}
	for _, end := range []*corev1.ContainerStateTerminated{stored.State.Terminated, stored.LastTerminationState.Terminated} {
		if end == nil {
			continue
		}
		if run := c.Run(strings.TrimPrefix(end.ContainerID, idPrefix)); run != nil && run.Exit != nil {
			run.StartedAt = end.StartedAt.Time
			run.Exit = &runtime.Exit{Code: end.ExitCode, Reason: end.Reason, FinishedAt: end.FinishedAt.Time}
			run.Message = end.Message
		}
	}
}
