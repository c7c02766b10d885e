package pods

import (
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/pods/lifecycle"
)

// reporter is a worker's account of what it has told the server.
type reporter struct {
	// status is the latest, and reported the latest that was sent.
	status, reported *corev1.PodStatus
	// hold is how long status may stay unsent, counted from heldSince.
	hold      time.Duration
	heldSince time.Time
	gone      bool
	// events wait here, so that a status that is due goes first.
	events []lifecycle.Event
}

// event is about the pod itself when c is nil.
func (w *worker) event(c *lifecycle.Container, eventType, reason, message string) {
	event := lifecycle.Event{Type: eventType, Reason: reason, Message: message}
	if c != nil {
		event.FieldPath = c.FieldPath()
	}
	w.events = append(w.events, event)
}

// report sends what is due, and returns when a status that it holds back will be.
func (w *worker) report(now time.Time) (due time.Time) {
	pod := w.given.Pod
	if w.state.Absent {
		w.events = nil
		return time.Time{}
	}
	if !lifecycle.Terminal(pod.Status.Phase) {
		due = w.reportStatus(now)
	}
	for _, event := range w.events {
		w.cluster.Event(pod, event.FieldPath, event.Type, event.Reason, event.Message)
	}
	w.events = nil
	if w.state.Removed && !w.gone {
		w.gone = true
		w.cluster.ReportGone(pod)
	}
	return due
}

func (w *worker) reportStatus(now time.Time) (due time.Time) {
	status := w.state.Status(w.status, now)
	w.events = append(w.events, w.state.BackOffs(w.status, status)...)
	w.status = status
	if w.gone || reflect.DeepEqual(status, w.reported) {
		w.heldSince = time.Time{}
		return time.Time{}
	}
	known := w.reported
	if known == nil {
		known = &w.given.Pod.Status
	}
	// Each stage gets its own wait, or a slow start would report the passing one that follows.
	if hold := w.state.Hold(known, status); w.heldSince.IsZero() || hold < w.hold {
		w.hold, w.heldSince = hold, now
	}
	if due = w.heldSince.Add(w.hold); now.Before(due) {
		return due
	}
	w.reported, w.heldSince = status, time.Time{}
	w.cluster.ReportStatus(w.given.Pod, status)
	return time.Time{}
}
