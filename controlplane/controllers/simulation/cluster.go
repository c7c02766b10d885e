// Package simulation runs real controllers for tests, in memory and on a fake
// clock. It interleaves their writes by a seed, so that plans meet stale views
// and lost races, and it fails a test whose controllers never come to rest.
package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	// Namespace holds every namespaced object.
	Namespace = "default"
	// stepsPerInstant is far more than any test needs before the clock can move.
	stepsPerInstant = 20000
)

// Cluster is one simulated cluster. It is not safe for concurrent use.
type Cluster struct {
	Now  time.Time
	Rand *rand.Rand
	// CrashRate is the chance that a plan is cut short before any one of its writes.
	CrashRate float64
	// Refuse makes the API refuse the controllers' writes for which it returns a message.
	Refuse func(plan.Write) string
	// Observe sees each change that a controller or a node has just made.
	// Before is nil for a creation, and after for a removal.
	Observe func(before, after view.Object)
	// Events holds what was recorded, as "Reason: message".
	Events []string

	t      testing.TB
	view   *view.View
	tasks  []*task
	serial int
}

// A task is one subject of one controller.
type task struct {
	controller plan.Controller
	tracker    *view.Tracker
	subject    view.Key
	due        bool
	recheck    time.Time
	refused    *plan.Refusal
	// rest is what is left of its plan.
	rest plan.Plan
}

// New returns a cluster whose nodes are node1, node2 and node3.
func New(t testing.TB, seed uint64, controllers ...plan.Controller) *Cluster {
	c := &Cluster{
		Now: time.Date(2030, time.January, 1, 0, 0, 0, int(time.Second/3), time.UTC), Rand: rand.New(rand.NewPCG(seed, 0)),
		t: t, view: view.New(),
	}
	for _, controller := range append(controllers, c.nodes()) {
		var tracker *view.Tracker
		tasks := map[view.Key]*task{}
		tracker = c.view.Track(controller.Kinds, func(subject view.Key) {
			if tasks[subject] == nil {
				tasks[subject] = &task{controller: controller, tracker: tracker, subject: subject}
				c.tasks = append(c.tasks, tasks[subject])
			}
			tasks[subject].due = true
		})
	}
	for _, name := range []string{"node1", "node2", "node3"} {
		c.AddNode(name)
	}
	return c
}

// Run lets that much time pass.
func (c *Cluster) Run(span time.Duration) {
	c.t.Helper()
	end := c.Now.Add(span)
	for {
		if c.Step(stepsPerInstant) {
			c.t.Fatalf("the controllers do not come to rest; the last events:\n%s", strings.Join(c.Events[max(0, len(c.Events)-10):], "\n"))
		}
		if c.Now.Equal(end) {
			return
		}
		c.Now = c.nextRecheck(end)
	}
}

func (c *Cluster) nextRecheck(latest time.Time) time.Time {
	for _, t := range c.tasks {
		if !t.recheck.IsZero() && t.recheck.Before(latest) {
			latest = t.recheck
		}
	}
	return latest
}

// Step makes that many passes and writes while the clock stands still, and
// reports whether it could make them all.
func (c *Cluster) Step(steps int) bool {
	for range steps {
		var runnable []*task
		for _, t := range c.tasks {
			if t.due || len(t.rest.Writes) > 0 || !t.recheck.IsZero() && !t.recheck.After(c.Now) {
				runnable = append(runnable, t)
			}
		}
		if len(runnable) == 0 {
			return false
		}
		c.advance(runnable[c.Rand.IntN(len(runnable))])
	}
	return true
}

// Settle runs for five minutes. A pass over every subject must then plan nothing,
// or a change has woken nobody.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.Run(5 * time.Minute)
	for _, t := range c.tasks {
		if writes := c.plan(t).Writes; len(writes) > 0 {
			c.t.Fatalf("%s is settled, but plans to %s %s", t.subject, writes[0].Verb, view.KeyOf(writes[0].Object))
		}
	}
}

func (c *Cluster) plan(t *task) (p plan.Plan) {
	t.tracker.Read(t.subject, func(r *view.Reader) {
		p = t.controller.Plan(plan.Pass{View: r, Subject: t.subject, Now: c.Now, Refused: t.refused})
	})
	return p
}

func (c *Cluster) advance(t *task) {
	switch {
	case len(t.rest.Writes) == 0:
		t.rest = c.plan(t)
		t.due, t.recheck, t.refused = t.refused != nil && len(t.rest.Writes) == 0, t.rest.Recheck, nil
	case c.Rand.Float64() < c.CrashRate:
		t.rest, t.due = plan.Plan{}, true
	default:
		c.writeNext(t)
	}
	if len(t.rest.Writes) == 0 {
		for _, event := range t.rest.Events {
			c.record(&event)
		}
	}
}

func (c *Cluster) writeNext(t *task) {
	write := t.rest.Writes[0]
	t.rest.Writes = t.rest.Writes[1:]
	if c.Refuse != nil {
		if message := c.Refuse(write); message != "" {
			c.record(write.Failed, "{error}", message)
			t.rest, t.recheck = plan.Plan{}, c.Now.Add(time.Second)
			t.refused = &plan.Refusal{Verb: write.Verb, Kind: view.KeyOf(write.Object).Kind, Message: message}
			return
		}
	}
	before, after, stored := c.store(write)
	if !stored {
		t.rest, t.due = plan.Plan{}, true
		return
	}
	if after != nil {
		c.record(write.Done, "{name}", after.GetName())
	} else {
		c.record(write.Done)
	}
	if c.Observe != nil {
		c.Observe(before, after)
	}
}

func (c *Cluster) record(event *plan.Event, replacements ...string) {
	if event != nil {
		c.Events = append(c.Events, event.Reason+": "+strings.NewReplacer(replacements...).Replace(event.Message))
	}
}

// Recorded reports whether any event contains the text.
func (c *Cluster) Recorded(text string) bool {
	return slices.ContainsFunc(c.Events, func(event string) bool { return strings.Contains(event, text) })
}

// Seeds runs a property test once for each of count seeds, which name the subtests.
func Seeds(t *testing.T, count uint64, test func(t *testing.T, seed uint64)) {
	for seed := range count {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) { test(t, seed) })
	}
}

// Pick returns one of the choices at random.
func Pick[T any](c *Cluster, choices ...T) T { return choices[c.Rand.IntN(len(choices))] }

// Expect fails the test unless got and want print alike.
func Expect(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}
