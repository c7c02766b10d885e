// Package plantest runs controllers against a cluster in memory, with a clock that
// the test moves. Passes are woken only by the view's tracker and by Recheck, and
// writes meet each kind's real rules, so a missed wake-up or an invalid write shows.
package plantest

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// maxPasses is far more than any test needs, unless controllers fight.
const maxPasses = 50_000

// Refusal is the message for a write that Refuse picks.
const Refusal = "no room"

// T is what the cluster needs of a test.
type T interface {
	Helper()
	Fatalf(format string, arguments ...any)
}

// Cluster is not safe for concurrent use.
type Cluster struct {
	View *view.View
	Now  time.Time
	// Writes and Events are all that the controllers have done.
	Writes []plan.Write
	Events []plan.Event
	// Random picks the order of passes, and lets their plans go stale before they apply.
	Random *rand.Rand
	// CrashRate is the chance that a plan is cut short before any one of its writes.
	CrashRate float64
	// Refuse, if set, picks the writes that the API answers with Refusal.
	Refuse func(plan.Write) bool
	// Observe, if set, runs after each write. Before is nil for a creation, and after for a removal.
	Observe func(before, after view.Object)
	// Stored, if set, runs after each change to the store. The author is a controller's name, or empty.
	Stored func(author string, before, after view.Object)
	// Admission runs the API's admission, which needs the Namespace to exist.
	Admission bool
	// Lagging has the view hear of each stored change in a step of its own, and
	// neighbouring writes of one verb and kind land in any order. While Stalled, it hears of none.
	Lagging, Stalled bool

	t        T
	author   string
	unseen   []view.Change
	runners  []*runner
	revision int
}

type runner struct {
	plan.Controller
	tracker *view.Tracker
	due     []view.Key
	timers  map[view.Key]time.Time
	refused map[view.Key]*plan.Refusal
	// running holds the plans that are made but not yet wholly applied.
	running []running
}

type running struct {
	subject view.Key
	rest    plan.Plan
	// awaits is the revision that the view must reach before the subject's next pass.
	awaits int
}

// New returns an empty cluster.
func New(t T, controllers ...plan.Controller) *Cluster {
	c := &Cluster{View: view.New(), Now: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), Random: rand.New(rand.NewPCG(1, 1)), t: t}
	for _, controller := range controllers {
		c.start(controller)
	}
	return c
}

func (c *Cluster) start(controller plan.Controller) {
	r := &runner{Controller: controller, timers: map[view.Key]time.Time{}, refused: map[view.Key]*plan.Refusal{}}
	if r.tracker = c.View.Track(controller.Kinds, r.wake); len(controller.Kinds) == 0 {
		r.wake(view.Key{})
	}
	c.runners = append(c.runners, r)
}

func (r *runner) wake(subject view.Key) {
	if i, found := slices.BinarySearchFunc(r.due, subject, func(a, b view.Key) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}); !found {
		r.due = slices.Insert(r.due, i, subject)
	}
}

// Step makes one plan or one write, and reports whether there was any to make.
func (c *Cluster) Step() bool {
	c.t.Helper()
	type step struct {
		take   func(*Cluster, *runner, int)
		runner *runner
		index  int
	}
	steps := make([]step, 0, 64)
	for _, r := range c.runners {
		if len(r.timers) > 0 {
			r.wakeDue(c.Now)
		}
		for i := range r.running {
			if current := &r.running[i]; len(current.rest.Writes) > 0 || current.awaits <= c.revision-len(c.unseen) {
				steps = append(steps, step{(*Cluster).proceed, r, i})
			}
		}
		for i, subject := range r.due {
			if !slices.ContainsFunc(r.running, func(other running) bool { return other.subject == subject }) {
				steps = append(steps, step{(*Cluster).begin, r, i})
			}
		}
	}
	// The view gets a quarter of the steps, however much else is due.
	if len(c.unseen) > 0 && !c.Stalled && (len(steps) == 0 || c.Random.IntN(4) == 0) {
		c.catchUp(1 + c.Random.IntN(len(c.unseen)))
		return true
	}
	if len(steps) > 0 {
		chosen := steps[c.Random.IntN(len(steps))]
		chosen.take(c, chosen.runner, chosen.index)
	}
	return len(steps) > 0
}

func (r *runner) wakeDue(now time.Time) {
	for subject, at := range r.timers {
		if !at.After(now) {
			r.wake(subject)
			delete(r.timers, subject)
		}
	}
}

// NextRecheck returns when the first timer is due, or limit if that is sooner.
func (c *Cluster) NextRecheck(limit time.Time) time.Time {
	for _, r := range c.runners {
		for _, at := range r.timers {
			if at.Before(limit) {
				limit = at
			}
		}
	}
	return limit
}

func (c *Cluster) begin(r *runner, i int) {
	subject := r.due[i]
	r.due = slices.Delete(r.due, i, i+1)
	r.tracker.Read(subject, func(reader *view.Reader) {
		next := r.Plan(plan.Pass{View: reader, Subject: subject, Now: c.Now, Refused: r.refused[subject]})
		delete(r.refused, subject)
		if delete(r.timers, subject); !next.Recheck.IsZero() {
			r.timers[subject] = next.Recheck
		}
		if len(next.Writes)+len(next.Events) > 0 {
			r.running = append(r.running, running{subject: subject, rest: next})
		}
	})
}

func (c *Cluster) proceed(r *runner, i int) {
	c.t.Helper()
	current := &r.running[i]
	writes := current.rest.Writes
	if len(writes) == 0 {
		c.Events = append(c.Events, current.rest.Events...)
		r.running = slices.Delete(r.running, i, i+1)
		return
	}
	if c.Lagging {
		c.shuffleBatch(writes)
	}
	c.author, current.rest.Writes = r.Name, writes[1:]
	applied := c.attempt(r, current.subject, writes[0])
	if c.author, current.awaits = "", c.revision; !applied {
		current.rest = plan.Plan{}
	}
}

// attempt makes a write, or arranges the pass that follows its failure.
func (c *Cluster) attempt(r *runner, subject view.Key, write plan.Write) bool {
	c.t.Helper()
	if c.Refuse != nil && c.Refuse(write) {
		c.record(write.Failed, "{error}", Refusal)
		r.refused[subject] = &plan.Refusal{Verb: write.Verb, Kind: view.KeyOf(write.Object).Kind, Message: Refusal}
		r.timers[subject] = c.Now.Add(time.Second)
		return false
	}
	write.Object = c.named(write.Object)
	key := view.KeyOf(write.Object)
	before := c.stored(key)
	if c.CrashRate > 0 && c.Random.Float64() < c.CrashRate || !c.write(write) {
		r.wake(subject)
		return false
	}
	c.Writes = append(c.Writes, write)
	c.record(write.Done, "{name}", key.Name)
	if c.Observe != nil {
		c.Observe(before, c.stored(key))
	}
	return true
}

func (c *Cluster) record(event *plan.Event, placeholder, value string) {
	if event != nil {
		filled := *event
		filled.Message = strings.ReplaceAll(event.Message, placeholder, value)
		c.Events = append(c.Events, filled)
	}
}

// Steps makes up to that many plans and writes, leaving the cluster in mid-flight.
func (c *Cluster) Steps(count int) {
	c.t.Helper()
	for ; count > 0 && c.Step(); count-- {
	}
}

// Settle runs until nothing is due, and then checks that a pass over every
// subject, as after a restart, plans no write.
func (c *Cluster) Settle() {
	c.t.Helper()
	for passes := 0; c.Step(); passes++ {
		if passes == maxPasses {
			c.t.Fatalf("the controllers never settle; the last write was %+v", c.Writes[len(c.Writes)-1])
		}
	}
	for _, r := range c.runners {
		subjects := view.NewDue()
		if c.View.Track(r.Kinds, subjects.Add).Close(); len(r.Kinds) == 0 {
			subjects.Add(view.Key{})
		}
		for _, subject := range subjects.Take() {
			var next plan.Plan
			c.View.Read(func(reader *view.Reader) { next = r.Plan(plan.Pass{View: reader, Subject: subject, Now: c.Now}) })
			if len(next.Writes) > 0 && r.refused[subject] == nil {
				c.t.Fatalf("nothing woke %s for %s, yet it plans to %s %+v", r.Name, subject, next.Writes[0].Verb, next.Writes[0].Object)
			}
		}
	}
}

// Advance moves the clock, settling first and at each Recheck on the way.
func (c *Cluster) Advance(by time.Duration) {
	c.t.Helper()
	end := c.Now.Add(by)
	for c.Settle(); c.Now.Before(end); c.Settle() {
		c.Now = c.NextRecheck(end)
	}
}

// Finish advances the clock by five minutes, which is enough for any rollout or Job that can end.
func (c *Cluster) Finish() {
	c.t.Helper()
	c.Advance(5 * time.Minute)
}

// Said returns the messages of the events with that reason.
func (c *Cluster) Said(reason string) (messages []string) {
	for _, event := range c.Events {
		if event.Reason == reason {
			messages = append(messages, event.Message)
		}
	}
	return messages
}
