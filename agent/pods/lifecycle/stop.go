package lifecycle

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	// lastChance is what a container gets between its stop signal and SIGKILL
	// when a hook or another container has used up the grace period, and all
	// that it gets when its pod has vanished.
	lastChance = 2 * time.Second
	// forever keeps absurd periods from overflowing.
	forever = 100 * 365 * 24 * time.Hour
)

// allowance is a grace period that has begun. It can shrink and never grows.
type allowance struct {
	grace    time.Duration
	deadline time.Time
}

func (a *allowance) shorten(grace time.Duration, now time.Time) {
	if a.deadline.IsZero() || now.Add(grace).Before(a.deadline) {
		a.grace, a.deadline = grace, now.Add(grace)
	}
}

// Order is the decision to stop a run.
type Order struct {
	// Restart asks for another run even if this one exits with 0.
	Restart bool
	// Hooked says that preStop is over.
	Hooked bool

	allowance
	signalled time.Time
}

// Event is something to tell the pod's owner.
type Event struct{ FieldPath, Type, Reason, Message string }

func seconds(n int64) time.Duration {
	return time.Duration(min(max(n, 0), int64(forever/time.Second))) * time.Second
}

func (s *State) grace(override *int64) time.Duration {
	return seconds(ptr.Deref(override, ptr.Deref(s.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)))
}

// Condemn stops a run that has failed a probe or a hook. The restart policy decides what follows.
func (s *State) Condemn(c *Container, why string, grace *int64, now time.Time) []Event {
	return c.order(why, s.Pod.Spec.RestartPolicy != corev1.RestartPolicyNever, s.grace(grace), now)
}

func (c *Container) order(why string, restart bool, grace time.Duration, now time.Time) []Event {
	run := c.live()
	if run == nil || run.Order != nil {
		return nil
	}
	run.Order = &Order{Restart: restart, Hooked: c.Spec.Lifecycle == nil || c.Spec.Lifecycle.PreStop == nil}
	run.Order.shorten(grace, now)
	return []Event{{c.FieldPath(), corev1.EventTypeNormal, "Killing", why}}
}

// Advance makes the decisions that stand once made: that the pod ends, that a
// run stops, and when. It comes before each Plan and Status.
func (s *State) Advance(now time.Time) (events []Event) {
	if deadline := s.activeUntil(); !deadline.IsZero() && !now.Before(deadline) && !s.over() {
		s.Failure = &Failure{Reason: "DeadlineExceeded", Message: "Pod was active on the node longer than the specified deadline"}
		events = append(events, Event{"", corev1.EventTypeNormal, s.Failure.Reason, s.Failure.Message})
	}
	if grace, ends := s.ends(); ends {
		if s.end == nil {
			s.end = &allowance{}
		}
		s.end.shorten(grace, now)
	}
	for i, c := range s.Containers {
		run := c.live()
		if run == nil {
			continue
		}
		if s.end != nil {
			events = append(events, c.order("Stopping container "+c.Spec.Name, false, s.end.grace, now)...)
			if s.end.deadline.Before(run.Order.deadline) {
				run.Order.allowance = *s.end
			}
		} else if s.Halting {
			events = append(events, s.Condemn(c, "Stopping container "+c.Spec.Name, nil, now)...)
		} else if c.longLived() && c.outdated() {
			why := fmt.Sprintf("Container %s definition changed, will be restarted", c.Spec.Name)
			events = append(events, c.order(why, true, s.grace(nil), now)...)
		}
		if order := run.Order; order != nil && order.signalled.IsZero() {
			if order.Hooked && !s.stillNeeded(i) || !now.Before(order.deadline) {
				order.signalled = now
			}
		}
	}
	return events
}

// activeUntil is when activeDeadlineSeconds will end the pod, or zero.
func (s *State) activeUntil() time.Time {
	if limit := s.Pod.Spec.ActiveDeadlineSeconds; limit != nil && s.end == nil && s.Failure == nil && !Terminal(s.Pod.Status.Phase) {
		return s.StartTime.Add(seconds(*limit))
	}
	return time.Time{}
}

func (s *State) ends() (grace time.Duration, ends bool) {
	grace = s.grace(s.Pod.DeletionGracePeriodSeconds)
	if s.Absent {
		return min(grace, lastChance), true
	}
	return grace, s.Pod.DeletionTimestamp != nil || s.Failure != nil || Terminal(s.Pod.Status.Phase) || s.over()
}

// stillNeeded holds a sidecar of an ending or halting pod back until all that started after it have stopped.
func (s *State) stillNeeded(i int) bool {
	return (s.end != nil || s.Halting) && s.Containers[i].Role == Sidecar &&
		slices.ContainsFunc(s.Containers[i+1:], func(later *Container) bool { return later.Role != Ephemeral && s.active(later) })
}

func (o *Order) killAt() time.Time {
	if least := o.signalled.Add(min(o.grace, lastChance)); least.After(o.deadline) {
		return least
	}
	return o.deadline
}
