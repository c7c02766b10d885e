// Package simulation runs a whole cluster in one goroutine, from one seed.
//
// The controllers, the scheduler, admission and validation, the heartbeat timer,
// the nodes' tables, the fence's decisions and the agent's planner are the real
// ones. The clock, the store, the network, the kernel and containerd are models,
// as is the code that only carries messages between those parts.
package simulation

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// Options say what to simulate.
type Options struct {
	Seed uint64
	// Trace, if set, gets a line for each thing that happens.
	Trace io.Writer
	// Sabotage, if set, changes each controller, to show that the invariants notice.
	Sabotage func(plan.Controller) plan.Controller
	// SabotageTerm does the same for the times that each server gives the fence.
	SabotageTerm func(*ledger.Term)
}

type world struct {
	Options
	*plantest.Cluster
	began  time.Time
	agenda []event // latest first
	server *server
	nodes  []*node

	workloads []*workload
	witness
}

// violation is what a broken invariant panics with.
type violation struct{ error }

// Helper and Fatalf let the world stand in for a test.
func (w *world) Helper() {}

func (w *world) Fatalf(format string, arguments ...any) {
	panic(violation{fmt.Errorf("seed %d, after %v: %s", w.Seed, w.Now.Sub(w.began), fmt.Sprintf(format, arguments...))})
}

func (w *world) log(format string, arguments ...any) {
	if w.Trace != nil {
		fmt.Fprintf(w.Trace, "%9.3f %s\n", w.Now.Sub(w.began).Seconds(), fmt.Sprintf(format, arguments...))
	}
}

// Run plays the seed's workloads, edits and faults, and returns the first broken invariant.
func Run(options Options) error { return simulate(options, (*world).play) }

func simulate(options Options, script func(*world)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			broken, is := cause.(violation)
			if !is {
				panic(fmt.Sprintf("seed %d: %v", options.Seed, cause))
			}
			err = broken
		}
	}()
	script(newWorld(options))
	return nil
}

func newWorld(options Options) *world {
	w := &world{Options: options, witness: witness{
		pods: map[types.UID]*corev1.Pod{}, sets: map[types.UID]*appsv1.ReplicaSet{}, written: map[string]string{}, cleared: map[string]time.Time{},
	}}
	w.Cluster = plantest.New(w)
	w.began, w.Random, w.Stored = w.Now, rand.New(rand.NewPCG(options.Seed, 0)), w.observe
	w.furnish()
	w.Admission, w.Lagging = true, true
	w.server = &server{world: w}
	w.server.start()
	for i := range 3 {
		w.nodes = append(w.nodes, newNode(w, i+1))
		w.nodes[i].powerOn()
	}
	return w
}

// process is a program or a machine. What it has scheduled dies with it, and waits while it is frozen.
type process struct {
	up   bool
	life int
	// freezer is shared by the processes of one host.
	*freezer
}

type freezer struct {
	frozen  bool
	backlog []event
}

func (p *process) begin() { p.up, p.life = true, p.life+1 }
func (p *process) end()   { p.up, p.life = false, p.life+1 }

type event struct {
	at    time.Time
	owner *process // nil for the world's own
	life  int
	do    func()
}

func (w *world) after(owner *process, delay time.Duration, do func()) {
	e := event{at: w.Now.Add(delay), owner: owner, do: do}
	if owner != nil {
		e.life = owner.life
	}
	i, _ := slices.BinarySearchFunc(w.agenda, e.at, func(other event, at time.Time) int { return at.Compare(other.at) })
	w.agenda = slices.Insert(w.agenda, i, e)
}

func (w *world) fire(e event) {
	switch {
	case e.owner == nil:
		e.do()
	case !e.owner.up || e.owner.life != e.life:
	case e.owner.frozen:
		e.owner.backlog = append(e.owner.backlog, e)
	default:
		e.do()
	}
}

func (w *world) thaw(f *freezer) {
	backlog := f.backlog
	f.frozen, f.backlog = false, nil
	for _, e := range backlog {
		w.fire(e)
	}
}

// between returns a random time in the range.
func (w *world) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.Random.Int64N(int64(most-least)))
}

func (w *world) chance(percent int) bool { return w.Random.IntN(100) < percent }

func pick[T any](w *world, choices ...T) T { return plantest.Pick(w.Cluster, choices...) }

// mostWrites is many times what any seed needs.
const mostWrites = 5000

// wait lets time pass. Each of the server's steps takes a little, so all else goes on between any two.
func (w *world) wait(duration time.Duration) {
	for end := w.Now.Add(duration); w.Now.Before(end); {
		next := end
		if w.server.step() {
			if len(w.Writes) > mostWrites {
				w.Fatalf("a hot loop: the last write was to %s", view.KeyOf(w.Writes[mostWrites].Object))
			}
			next = w.Now.Add(w.between(0, time.Millisecond))
		} else if w.server.running() {
			next = w.NextRecheck(end)
		}
		last := len(w.agenda) - 1
		if last < 0 || w.agenda[last].at.After(next) {
			w.Now = next
			continue
		}
		e := w.agenda[last]
		w.agenda, w.Now = w.agenda[:last], e.at
		w.fire(e)
	}
}
