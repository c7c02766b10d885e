package plan

import (
	"time"

	"coracle/controlplane/view"
)

// Controller plans for its subjects. A subject gets a pass at start, when it
// changes or goes, and when anything that its last pass read changes. Its next
// pass sees all that the last one wrote. Different subjects run concurrently.
type Controller struct {
	// Name is the source of its events and the manager of the fields it writes.
	Name string
	// Kinds makes a subject of each object of these kinds. With none, the
	// controller has one subject, the zero key.
	Kinds []string
	Plan  func(Pass) Plan
}

// Pass is all that a controller may look at.
type Pass struct {
	View    *view.Reader
	Subject view.Key
	Now     time.Time
	// Refused is set when the API refused a write of the subject's last pass.
	// Losing a race to another writer is no refusal.
	Refused *Refusal
}

// Refusal is a write that the API would not take.
type Refusal struct {
	Verb    Verb
	Kind    string
	Message string
}

// For returns a controller with a subject for each existing T.
func For[T view.Object](name string, plan func(Pass, T) Plan) Controller {
	return Controller{Name: name, Kinds: []string{view.KindOf[T]()}, Plan: func(pass Pass) Plan {
		subject, exists := pass.View.Object(pass.Subject).(T)
		if !exists {
			return Plan{}
		}
		return plan(pass, subject)
	}}
}
