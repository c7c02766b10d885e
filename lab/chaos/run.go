package chaos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

// Options describe a run.
type Options struct {
	Seed     uint64
	Kinds    []Kind
	Faults   int           // how many, unless there is a Duration
	Duration time.Duration // begin faults for this long
	Hold     time.Duration // how long a fault lasts before it is mended
	Calm     time.Duration // how long all must be well for a fault to count as healed
	Patience time.Duration // how long it may take for that calm to begin
	Rate     int           // requests a second to each Service
	ViaNodes bool          // call node ports where Services have them
	Budget   Budget
	Timeline io.Writer
	// Announce, if set, is told of each fault and of its mending.
	Announce func(deed string, mends bool)
}

const (
	// maxServices bounds the load that a run makes.
	maxServices   = 50
	startPatience = 30 * time.Second
	// MinCalm is long enough for a request that is going to fail to have done so.
	MinCalm = 2 * requestTimeout
)

type run struct {
	Options
	cluster   *Cluster
	services  []*service
	began     time.Time
	interrupt func()
	// ignored is what was not whole before any fault.
	ignored []string
}

// Run stops early if ctx ends, or if a fault cannot be done or does not heal. The report says which.
func Run(ctx context.Context, cluster *Cluster, options Options) Report {
	ctx, interrupt := context.WithCancel(ctx)
	defer interrupt()
	r := &run{Options: options, cluster: cluster, began: time.Now(), interrupt: interrupt}
	report := Report{Version: 1, Seed: r.Seed, Services: []string{}, Faults: []Outcome{}, Problems: []string{}}
	err := r.prepare(ctx)
	for _, s := range r.services {
		report.Services = append(report.Services, s.name)
	}
	for fault := range Schedule(r.Seed, r.Kinds) {
		if err != nil || ctx.Err() != nil || r.over(len(report.Faults)) {
			break
		}
		var outcome Outcome
		outcome, err = r.try(ctx, fault)
		report.Faults = append(report.Faults, outcome)
		report.Problems = append(report.Problems, r.Budget.brokenBy(outcome)...)
	}
	if report.Interrupted = ctx.Err() != nil; err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	return report
}

func (r *run) over(done int) bool {
	if r.Duration > 0 {
		return time.Since(r.began) >= r.Duration
	}
	return done >= r.Faults
}

// say ends the run when nobody reads the timeline any more, as after `| head`.
func (r *run) say(format string, args ...any) {
	if _, err := fmt.Fprintf(r.Timeline, "%7.1fs  %s\n", time.Since(r.began).Seconds(), fmt.Sprintf(format, args...)); err != nil {
		r.interrupt()
	}
}

func (r *run) announce(deed string, mends bool) {
	if r.say("%s", deed); r.Announce != nil {
		r.Announce(deed, mends)
	}
}

// prepare finds what works before any fault. Only that is held against the faults.
func (r *run) prepare(ctx context.Context) error {
	r.say("seed %d", r.Seed)
	if err := r.findWorkloads(ctx); err != nil {
		return err
	}
	return r.findServices(ctx)
}

// findWorkloads gives those that have only just been applied a while to start.
func (r *run) findWorkloads(ctx context.Context) error {
	s, err := r.cluster.observe(ctx)
	if troubles := s.troubles("", false); len(troubles) > 0 {
		r.say("waiting for %s", strings.Join(troubles, ", "))
	}
	for err == nil && len(s.troubles("", false)) > 0 && time.Since(r.began) < min(r.Patience, startPatience) {
		time.Sleep(lookInterval)
		s, err = r.cluster.observe(ctx)
	}
	if err != nil {
		return err
	}
	s.stalled = false
	r.ignored = s.troubles("", false)
	for _, name := range r.ignored {
		if strings.HasPrefix(name, "node/") {
			return fmt.Errorf("%s is not Ready; chaos starts from a cluster with all its nodes", name)
		}
		r.say("leaving out %s, which is not whole to begin with", name)
	}
	if r.Budget.Heal >= 0 && len(s.workloads) == len(r.ignored) {
		return errors.New("no workload is whole to begin with, so --max-heal would check nothing; see `kubectl get pods`")
	}
	return nil
}

func (r *run) findServices(ctx context.Context) error {
	services, err := r.cluster.services(ctx, r.ViaNodes)
	if err != nil {
		return err
	}
	if len(services) > maxServices {
		return fmt.Errorf("there are %d Service ports, and chaos calls at most %d; choose a --namespace", len(services), maxServices)
	}
	answers := make([]bool, len(services))
	var learning sync.WaitGroup
	for i, s := range services {
		learning.Go(func() { answers[i] = s.learn() })
	}
	learning.Wait()
	for i, s := range services {
		if answers[i] {
			r.services = append(r.services, s)
			r.say("calling %s %d times a second", s, r.Rate)
		} else {
			r.say("leaving out Service %s, which does not answer this machine", s.name)
		}
	}
	if len(r.services) > 0 {
		return nil
	}
	if r.Budget.Failed >= 0 {
		return errors.New("no Service answers, so --max-failed would check nothing; `kubectl expose` makes one")
	}
	r.say("there is no Service to call; `kubectl expose` makes one")
	return nil
}

// try breaks one thing, mends it, and waits for calm.
func (r *run) try(ctx context.Context, fault Fault) (Outcome, error) {
	traffic, stopTraffic := sendTraffic(r.services, r.Rate)
	w := &watch{run: r, traffic: traffic, began: time.Now(), lastSeen: map[string]time.Time{}}
	err := w.inflict(ctx, fault)
	healed := false
	if err == nil {
		healed = w.awaitCalm(ctx, fault)
	}
	stopTraffic()
	outcome := w.outcome(fault, healed)
	switch {
	case healed:
		r.say("healed after %.1f s; %d of %d requests failed", outcome.Heal, outcome.Failed, outcome.Requests)
	case err == nil && ctx.Err() == nil:
		err = fmt.Errorf("%s has not healed after %s: %s", fault, r.Patience, w.complaint())
	}
	return outcome, err
}
