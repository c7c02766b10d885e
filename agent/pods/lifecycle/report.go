package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/podcondition"
)

// Every report costs the server a write, so one that the next will probably
// overtake waits a little.
const (
	creationHold = time.Second
	progressHold = 200 * time.Millisecond
	// briefHold lets a very short job go straight to Succeeded.
	briefHold = 30 * time.Millisecond
)

// Hold returns how long a changed status may wait, from the first change since the status that was reported.
func (s *State) Hold(reported, status *corev1.PodStatus) time.Duration {
	containers := containerStatuses(status)
	switch {
	case isReady(reported) && isReady(status) && s.Pod.DeletionTimestamp != nil:
		return progressHold
	case Terminal(status.Phase), isReady(reported):
		return 0
	case isReady(status) && s.Pod.Spec.RestartPolicy != corev1.RestartPolicyAlways:
		return briefHold
	case isReady(status), slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !routine(c.State.Waiting) }):
		return 0
	case len(s.Troubles) == 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return c.ContainerID != "" }):
		return creationHold
	}
	return progressHold
}

func isReady(status *corev1.PodStatus) bool {
	ready := podcondition.Find(status, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue
}

// BackOffs returns the events for containers that have entered a back-off between two statuses.
func (s *State) BackOffs(previous, status *corev1.PodStatus) (events []Event) {
	before := map[string]string{}
	for _, old := range containerStatuses(previous) {
		if old.State.Waiting != nil {
			before[old.Name] = old.State.Waiting.Reason
		}
	}
	for _, now := range containerStatuses(status) {
		if now.State.Waiting == nil || now.State.Waiting.Reason == before[now.Name] {
			continue
		}
		switch c := s.Container(now.Name); now.State.Waiting.Reason {
		case crashLoop:
			message := fmt.Sprintf("Back-off restarting failed container %s in pod %s", now.Name, s.fullName())
			events = append(events, Event{c.FieldPath(), corev1.EventTypeWarning, "BackOff", message})
		case pullBackOff:
			events = append(events,
				Event{c.FieldPath(), corev1.EventTypeNormal, "BackOff", fmt.Sprintf("Back-off pulling image %q", c.Spec.Image)},
				Event{c.FieldPath(), corev1.EventTypeWarning, "Failed", "Error: " + pullBackOff})
		}
	}
	return events
}
