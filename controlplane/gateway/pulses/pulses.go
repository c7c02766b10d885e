// Package pulses times the nodes' heartbeats. A beat never waits for the view on another node's account.
package pulses

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// Silence is counted in steps of a timer, not read off a clock, so that a
// server that was paused or starved blames no node for the time it missed.
// With the default of 3 s a step is 125 ms: a beat is due every 500 ms and
// late after 750 ms, and a node is silent after 1.5 s.
const (
	stepsPerBeat  = 4
	stepsToLate   = 6
	stepsToSilent = 12
	stepsToLost   = 24
	// stepsToRedial is added when the server itself has been away: 2 s for a node to find it again.
	stepsToRedial = 16
)

// stepsToGather is how long no node is blamed after the server's return, because all dial it
// at once and even those that are back can be slow to be heard: 3 s for each 100 past the first 50.
func stepsToGather(nodes int) int { return max(nodes-50, 0) / 4 }

// stepsOfLag allows for a busy server of many nodes being slow to hear one: 1 s more at 1,000.
func stepsOfLag(nodes int) int { return stepsToGather(nodes) / 25 }

// Clock is the time, which a simulation replaces.
type Clock interface {
	Now() time.Time
	AfterFunc(time.Duration, func()) clock.Timer
}

// Pulses keeps a reports.Silence in the view for each Node that misses its beats.
type Pulses struct {
	view   *view.View
	clock  Clock
	step   time.Duration
	onLost func(node string)

	mu     sync.Mutex
	nodes  map[string]*pulse
	silent int // how many of nodes have a Silence
	// returned is when the server began, or was no longer cut off.
	returned time.Time
	// vigil is nil while no node is silent.
	vigil clock.Timer
	// untold is what the view has yet to take, and news says that the present holder of mu added to it.
	untold []view.Change
	news   bool

	telling sync.Mutex
}

type pulse struct {
	timer  clock.Timer
	missed int // the steps of silence that will have passed when timer fires
	since  *metav1.Time
}

// New calls onLost when a node has been silent for lostAfter.
func New(v *view.View, clock Clock, lostAfter time.Duration, onLost func(string)) *Pulses {
	return &Pulses{view: v, clock: clock, step: lostAfter / stepsToLost, onLost: onLost, returned: clock.Now(), nodes: map[string]*pulse{}}
}

// Interval is how often a node is to beat.
func (p *Pulses) Interval() time.Duration { return stepsPerBeat * p.step }

// Run times every Node from when it is first seen.
func (p *Pulses) Run(ctx context.Context) {
	due := view.NewDue()
	defer p.view.Track([]string{view.KindOf[*corev1.Node]()}, due.Add).Close()
	for {
		select {
		case <-due.Ready:
			for _, key := range due.Take() {
				p.Follow(key.Name, view.Lookup[*corev1.Node](p.view, "", key.Name) != nil)
			}
		case <-ctx.Done():
			p.mu.Lock()
			defer p.unlock()
			for node := range p.nodes {
				p.nodes[node].timer.Stop()
				delete(p.nodes, node)
			}
			p.endVigil()
			return
		}
	}
}

// Follow starts or ends the timing of a node.
func (p *Pulses) Follow(node string, exists bool) {
	p.mu.Lock()
	defer p.unlock()
	if followed := p.nodes[node] != nil; exists && !followed {
		p.restart(node, stepsToRedial)
	} else if followed && !exists {
		p.endSilence(node)
		p.nodes[node].timer.Stop()
		delete(p.nodes, node)
	}
}

// Heard takes a beat.
func (p *Pulses) Heard(node string) {
	p.mu.Lock()
	defer p.unlock()
	if p.nodes[node] == nil {
		return
	}
	// When all were silent the server was cut off, and the others need time to be heard too.
	if p.silent == len(p.nodes) {
		p.returned = p.clock.Now()
		for _, other := range slices.Sorted(maps.Keys(p.nodes)) {
			p.endSilence(other)
			p.restart(other, stepsToRedial)
		}
	}
	p.endSilence(node)
	p.restart(node, 0)
}

// restart replaces a pulse whose timer has already fired, which voids that.
func (p *Pulses) restart(node string, extraSteps int) {
	extraSteps += stepsOfLag(len(p.nodes))
	if old := p.nodes[node]; old != nil && old.timer.Stop() {
		old.missed = stepsToLate - extraSteps
		old.timer.Reset(stepsToLate * p.step)
		return
	}
	fresh := &pulse{missed: stepsToLate - extraSteps}
	fresh.timer = p.clock.AfterFunc(stepsToLate*p.step, func() { p.missedStep(node, fresh) })
	p.nodes[node] = fresh
}

func (p *Pulses) missedStep(node string, timed *pulse) {
	p.mu.Lock()
	defer p.unlock()
	if p.nodes[node] != timed {
		return
	}
	if steps := stepsToGather(len(p.nodes)); steps > 0 && p.clock.Now().Sub(p.returned) < time.Duration(steps)*p.step {
		timed.timer.Reset(p.step)
		return
	}
	switch timed.missed {
	case stepsToSilent:
		p.putSilence(node, false)
	case stepsToLost:
		p.putSilence(node, true)
		p.onLost(node)
		return
	}
	timed.missed++
	timed.timer.Reset(p.step)
}

func (p *Pulses) putSilence(node string, lost bool) {
	timed := p.nodes[node]
	if timed.since == nil {
		timed.since = new(metav1.NewTime(p.clock.Now()))
		if p.silent++; p.silent == 1 {
			p.keepVigil(time.Time{})
		}
	}
	p.tell(view.KeyFor[*reports.Silence]("", node), &reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: node, CreationTimestamp: *timed.since}, Lost: lost})
}

func (p *Pulses) endSilence(node string) {
	if timed := p.nodes[node]; timed.since != nil {
		timed.since = nil
		p.tell(view.KeyFor[*reports.Silence]("", node), nil)
		if p.silent--; p.silent == 0 {
			p.endVigil()
		}
	}
}
