package chaos

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// watch follows one fault.
type watch struct {
	*run
	traffic         *traffic
	began           time.Time
	down            string               // the host that is broken now
	noticed, mended bool                 // the API has called it not Ready; it has been mended
	troubles        []string             // at the last look
	lastSeen        map[string]time.Time // when each trouble was last known to be there
}

// inflict mends what it breaks, however it ends.
func (w *watch) inflict(ctx context.Context, fault Fault) error {
	// Breaking and mending are never left half done.
	steady := context.WithoutCancel(ctx)
	w.announce(fault.String(), false)
	if fault.Kind.Mend == nil {
		return fault.Kind.Break(steady, fault.Target)
	}
	w.setDown(fault.Target)
	err := fault.Kind.Break(steady, fault.Target)
	for until := time.Now().Add(w.Hold); err == nil && ctx.Err() == nil && time.Now().Before(until); {
		w.look(ctx)
	}
	w.announce(fault.Kind.Cure+" "+fault.Target, true)
	if mendErr := fault.Kind.Mend(steady, fault.Target); mendErr != nil {
		err = errors.Join(err, fmt.Errorf("%s is still broken: %w", fault.Target, mendErr))
	}
	w.mended = true
	return err
}

func (w *watch) setDown(host string) {
	w.down = host
	w.traffic.avoid(host)
}

const (
	theAPI       = "the API"
	lookInterval = 100 * time.Millisecond
)

// look takes one sample, and tells the timeline what has changed. It returns
// whether the host that is down is a node that the API calls not Ready.
func (w *watch) look(ctx context.Context) (nodeAway bool) {
	asked := time.Now()
	s, err := w.cluster.observe(ctx)
	if ctx.Err() != nil {
		return false
	}
	troubles := slices.DeleteFunc(s.troubles(w.down, w.noticed && w.mended), func(name string) bool { return slices.Contains(w.ignored, name) })
	if err != nil {
		// Nothing is known to have got better.
		troubles = append(slices.DeleteFunc(slices.Clone(w.troubles), func(name string) bool { return name == theAPI }), theAPI)
	}
	for _, name := range w.troubles {
		if !slices.Contains(troubles, name) {
			w.lastSeen[name] = time.Now()
			w.say("  %s is whole again", name)
		}
	}
	for _, name := range troubles {
		if w.lastSeen[name] = time.Now(); !slices.Contains(w.troubles, name) {
			w.say("  %s is not whole", name)
		}
	}
	w.troubles = troubles
	time.Sleep(time.Until(asked.Add(lookInterval)))
	ready, isNode := s.nodes[w.down]
	w.noticed = w.noticed || isNode && !ready
	return err != nil || isNode && !ready
}

// awaitCalm reports whether all was well for long enough, before patience ran out.
func (w *watch) awaitCalm(ctx context.Context, fault Fault) bool {
	mended := time.Now()
	for unwell := mended; ctx.Err() == nil && unwell.Sub(mended) < w.Patience; {
		// A mended host counts as down until it is Ready: booting is not the fault's cost.
		away := w.look(ctx) || w.down != "" && fault.Kind.Back != nil && !fault.Kind.Back(ctx, w.down)
		if !away {
			w.setDown("")
		}
		if away || len(w.troubles) > 0 {
			unwell = time.Now()
		} else if failed := w.traffic.lastFailed(); failed.After(unwell) {
			unwell = failed
		}
		if ctx.Err() == nil && time.Since(unwell) >= w.Calm {
			return true
		}
	}
	return false
}

func (w *watch) complaint() string {
	switch {
	case len(w.troubles) > 0:
		return "not whole: " + strings.Join(w.troubles, ", ")
	case w.down != "":
		return w.down + " is not Ready"
	}
	return "requests still fail"
}

// outcome needs the traffic to have stopped.
func (w *watch) outcome(fault Fault, healed bool) Outcome {
	o := Outcome{
		Kind: fault.Kind.Name, Target: fault.Target, At: seconds(w.began.Sub(w.run.began)), Healed: healed,
		Requests: w.traffic.sent, FailedBy: w.traffic.failed, Traffic: seconds(w.traffic.lastFailure.Sub(w.began)), Whole: map[string]float64{},
	}
	for _, count := range o.FailedBy {
		o.Failed += count
	}
	o.Heal = o.Traffic
	for name, last := range w.lastSeen {
		o.Whole[name] = seconds(last.Sub(w.began))
		o.Heal = max(o.Heal, o.Whole[name])
	}
	return o
}
