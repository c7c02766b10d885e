package lifecycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/qos"
	"k8s.io/utils/ptr"
)

const (
	creating     = "ContainerCreating"
	initializing = "PodInitializing"
	crashLoop    = "CrashLoopBackOff"
	pullBackOff  = "ImagePullBackOff"

	killedCode     = 137
	unknownReason  = "ContainerStatusUnknown"
	unknownMessage = "The container could not be located when the pod was terminated"
)

// Status returns the pod's status. Conditions that have not changed since previous keep their times.
func (s *State) Status(previous *corev1.PodStatus, now time.Time) *corev1.PodStatus {
	status := &corev1.PodStatus{
		ObservedGeneration: s.Pod.Generation,
		Phase:              s.phase(),
		StartTime:          ptr.To(stamp(s.StartTime)),
		QOSClass:           qos.GetPodQOS(s.Pod),
	}
	if s.Failure != nil && status.Phase == corev1.PodFailed {
		status.Reason, status.Message = s.Failure.Reason, s.Failure.Message
		if s.Failure.Rejected {
			return status
		}
	}
	status.HostIP, status.HostIPs = s.HostIP, []corev1.HostIP{{IP: s.HostIP}}
	if status.PodIP = s.IP; s.IP == "" && s.Finished() {
		status.PodIP = previous.PodIP
	}
	if status.PodIP != "" {
		status.PodIPs = []corev1.PodIP{{IP: status.PodIP}}
	}
	gate := s.gate()
	for i, c := range s.Containers {
		list := &status.InitContainerStatuses
		switch c.Role {
		case Main:
			list = &status.ContainerStatuses
		case Ephemeral:
			list = &status.EphemeralContainerStatuses
		}
		*list = append(*list, s.containerStatus(i, gate, now))
	}
	slices.SortFunc(status.ContainerStatuses, func(a, b corev1.ContainerStatus) int { return cmp.Compare(a.Name, b.Name) })
	status.Conditions = s.conditions(status.Phase, previous, now)
	return status
}

// stamp drops what the API would, so that equal statuses compare equal.
func stamp(t time.Time) metav1.Time { return metav1.NewTime(t.Truncate(time.Second)) }

func (s *State) phase() corev1.PodPhase {
	succeeded, begun := s.Failure == nil, true
	for _, c := range s.Containers {
		if c.Role == Main {
			succeeded = succeeded && c.succeeded()
			begun = begun && c.Last() != nil && (c.Last().Attempt > 0 || c.live() == nil || c.hooked())
		}
	}
	switch {
	case s.Finished() && succeeded:
		return corev1.PodSucceeded
	case s.Finished():
		return corev1.PodFailed
	case begun:
		return corev1.PodRunning
	}
	return corev1.PodPending
}

func (s *State) containerStatus(i, gate int, now time.Time) corev1.ContainerStatus {
	c := s.Containers[i]
	status := corev1.ContainerStatus{Name: c.Spec.Name, Image: c.Spec.Image, Ready: c.ready() || c.Role == Init && c.succeeded()}
	if c.Role != Ephemeral {
		status.Started = ptr.To(c.started())
	}
	last, waiting := c.Last(), s.waiting(i, gate, now)
	if last == nil {
		if status.State.Waiting = waiting; s.Finished() && c.Role == Main && gate == len(s.Containers) {
			status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: killedCode, Reason: unknownReason, Message: unknownMessage}}
		}
		return status
	}
	status.ContainerID, status.RestartCount = idPrefix+last.ID, last.Attempt
	status.Image, status.ImageID = last.ImageName, last.ImageID
	if len(c.Runs) > 1 {
		status.LastTerminationState.Terminated = c.Runs[len(c.Runs)-2].terminated()
	}
	switch {
	case c.hooked():
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: stamp(last.StartedAt)}
	case last.Exit == nil:
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: creating}
	case s.due(i, gate) && !routine(waiting):
		status.State.Waiting, status.LastTerminationState.Terminated = waiting, last.terminated()
	default:
		status.State.Terminated = last.terminated()
	}
	return status
}

func routine(waiting *corev1.ContainerStateWaiting) bool {
	return waiting == nil || waiting.Reason == creating || waiting.Reason == initializing
}

// waiting says what keeps a container from its next run.
func (s *State) waiting(i, gate int, now time.Time) *corev1.ContainerStateWaiting {
	c := s.Containers[i]
	pull, start := s.Troubles[Task{Pull, c.Spec.Name}], s.Troubles[Task{Start, c.Spec.Name}]
	waiting := &corev1.ContainerStateWaiting{Reason: creating}
	switch {
	case s.due(i, gate) && now.Before(s.restsUntil(c)):
		waiting.Reason = crashLoop
		waiting.Message = fmt.Sprintf("back-off %s restarting failed container=%s pod=%s", s.backoff(c), c.Spec.Name, s.fullName())
	case pull.Reason == ErrImagePull && (!s.due(i, gate) || !now.Before(pull.At.Add(pullErrorShown))):
		waiting.Reason = pullBackOff
		waiting.Message = fmt.Sprintf("Back-off pulling image %q: %s: %s", c.Spec.Image, pull.Reason, pull.Message)
	case pull.Reason != "":
		waiting.Reason, waiting.Message = pull.Reason, pull.Message
	case start.Reason != "":
		waiting.Reason, waiting.Message = start.Reason, start.Message
	case len(s.Pod.Spec.InitContainers) > 0 && c.Role != Ephemeral:
		waiting.Reason = initializing
	}
	return waiting
}

func (s *State) fullName() string {
	return fmt.Sprintf("%s_%s(%s)", s.Pod.Name, s.Pod.Namespace, s.Pod.UID)
}

func (r *Run) terminated() *corev1.ContainerStateTerminated {
	if r.Exit == nil {
		return nil
	}
	return &corev1.ContainerStateTerminated{
		ContainerID: idPrefix + r.ID,
		ExitCode:    r.Exit.Code,
		Reason:      r.Exit.Reason,
		Message:     cmp.Or(r.Message, r.Exit.Message),
		StartedAt:   stamp(r.StartedAt),
		FinishedAt:  stamp(r.Exit.FinishedAt),
	}
}
