// Package plan is the language of controllers. A controller is a pure function
// from the view and the time to a Plan; it does no I/O and reads no clock.
package plan

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

// Plan is what one pass wants done. A settled subject plans no writes.
type Plan struct {
	// Writes apply in order, but neighbours of one verb and kind go together.
	// A failure drops the later ones, and the subject is planned again.
	Writes []Write
	// Events are recorded if every write succeeds.
	Events []Event
	// Recheck asks for a pass at that time. Zero waits for a change.
	Recheck time.Time
}

// Verb says what a Write does with its object.
type Verb string

// A stored object's write fails if its UID or, but for Delete and Bind, its
// resourceVersion is no longer current.
const (
	Create       Verb = "create"
	Update       Verb = "update"
	UpdateStatus Verb = "update status"
	Delete       Verb = "delete"
	// Bind assigns a pod to the node in its spec.nodeName and marks it PodScheduled.
	Bind Verb = "bind"
	// Finalize stores a namespace's spec.finalizers.
	Finalize Verb = "finalize"
	// Remember and Forget keep an object in the view only, until the server stops.
	Remember Verb = "remember"
	Forget   Verb = "forget"
)

// Write is one change. Its object is the plan's own copy, except that Delete
// and Forget may name the view's.
type Write struct {
	Verb    Verb
	Object  view.Object
	Options metav1.DeleteOptions
	// Done is recorded on success, and Failed when the API refuses the write. In a
	// message, {name} stands for the stored object's name and {error} for the refusal.
	Done, Failed *Event
}

// Event is a line for `kubectl describe` and `kubectl events`.
type Event struct {
	About                 view.Object
	Type, Reason, Message string
}

// Normal returns an event that reports progress.
func Normal(about view.Object, reason, message string) *Event {
	return &Event{about, corev1.EventTypeNormal, reason, message}
}

// Warning returns an event that reports trouble.
func Warning(about view.Object, reason, message string) *Event {
	return &Event{about, corev1.EventTypeWarning, reason, message}
}

// Add appends writes.
func (p *Plan) Add(writes ...Write) { p.Writes = append(p.Writes, writes...) }

// Do appends a write that needs no options or events.
func (p *Plan) Do(verb Verb, object view.Object) { p.Add(Write{Verb: verb, Object: object}) }

// Record appends an event.
func (p *Plan) Record(event *Event) { p.Events = append(p.Events, *event) }

// RecheckAt keeps the earliest of the times that it is given, ignoring zero.
func (p *Plan) RecheckAt(at time.Time) {
	if !at.IsZero() && (p.Recheck.IsZero() || at.Before(p.Recheck)) {
		p.Recheck = at
	}
}
