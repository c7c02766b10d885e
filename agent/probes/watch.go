package probes

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	quickGap     = 3 * time.Millisecond
	quickExecGap = 50 * time.Millisecond // each try starts a process
)

// Result is the outcome of a try that is worth telling.
type Result struct {
	// Err is nil for a success.
	Err error
	// Decisive says that enough tries in a row have ended alike to meet the probe's threshold.
	Decisive bool
}

// Watch tries a probe until the context ends.
// With eager, it also tries on a quick backoff until the first success, and
// keeps the failures of those extra tries to itself.
func (t Target) Watch(ctx context.Context, probe *corev1.Probe, eager bool) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		tries := newTimetable(probe, t.age(), time.Now(), eager)
		for {
			due, extra := tries.next(time.Now())
			if sleepUntil(ctx, due) != nil {
				return
			}
			err := t.fairCheck(ctx, probe)
			if ctx.Err() != nil {
				return
			}
			if result, tell := tries.record(err, extra, time.Now()); tell && !yield(result) {
				return
			}
		}
	}
}

// fairCheck does not hold a failure against a container whose pod has no network.
func (t Target) fairCheck(ctx context.Context, probe *corev1.Probe) error {
	cutOff := t.CutOff != nil && t.CutOff()
	err := t.Check(ctx, probe)
	if err != nil && (cutOff || t.CutOff != nil && t.CutOff()) {
		return fmt.Errorf("%w: the fence has cut the pod off, as its node has no lease", ErrUnknown)
	}
	return err
}

// timetable decides when a probe is tried and what a try means.
type timetable struct {
	probe   *corev1.Probe
	period  time.Duration
	regular time.Time
	// Extra tries are made from opens on, while eager holds.
	eager, tried bool
	opens        time.Time
	// streak counts successes in a row upwards, and failures downwards.
	streak int32
}

// newTimetable puts the first regular try a period after the start at the
// soonest: a process that is a millisecond old has not failed yet.
func newTimetable(probe *corev1.Probe, age time.Duration, now time.Time, eager bool) *timetable {
	period, delay := seconds(max(probe.PeriodSeconds, 1)), seconds(probe.InitialDelaySeconds)
	return &timetable{
		probe: probe, period: period, eager: eager,
		regular: now.Add(max(max(delay, period)-age, 0)),
		opens:   now.Add(max(delay-age, 0)),
	}
}

func (t *timetable) next(now time.Time) (due time.Time, extra bool) {
	if !t.eager {
		return t.regular, false
	}
	due = t.opens
	if t.tried {
		floor := quickGap
		if t.probe.Exec != nil {
			floor = quickExecGap
		}
		due = now.Add(backoff(now.Sub(t.opens), floor))
	}
	if due.Before(t.regular) {
		return due, true
	}
	return t.regular, false
}

// backoff waits a quarter of the time waited so far: what is ready after 40 ms
// is seen by 50, and what takes 10 s costs some 35 tries.
func backoff(waited, floor time.Duration) time.Duration { return max(waited/4, floor) }

func (t *timetable) record(err error, extra bool, now time.Time) (result Result, tell bool) {
	t.tried = true
	if !extra {
		if t.regular = t.regular.Add(t.period); t.regular.Before(now) {
			t.regular = now.Add(t.period)
		}
	}
	switch {
	case err == nil:
		t.eager = false
		t.streak = max(t.streak, 0) + 1
		return Result{Decisive: t.streak >= t.probe.SuccessThreshold}, true
	case extra:
		return Result{}, false
	case errors.Is(err, ErrUnknown):
		return Result{Err: err}, true
	}
	t.streak = min(t.streak, 0) - 1
	return Result{Err: err, Decisive: -t.streak >= t.probe.FailureThreshold}, true
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

func sleepUntil(ctx context.Context, due time.Time) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(time.Until(due)):
		return nil
	}
}
