// Package loop runs controllers: it reads, plans, writes and retries. Changes
// only mark subjects as due, so a restart needs no path of its own.
package loop

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/util/workqueue"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/controlplane/waiting"
)

const (
	// passesAtOnce is for each controller. Their writes share the store's flushes.
	passesAtOnce          = 32
	firstRetry, lastRetry = 10 * time.Millisecond, 30 * time.Second
	slowPlan, longestRest = 2 * time.Millisecond, 200 * time.Millisecond
	longestIdle           = 20 * time.Millisecond
)

// Recorder takes events without blocking.
type Recorder interface {
	Record(source corev1.EventSource, about runtime.Object, eventType, reason, message string)
}

// Loop holds what every controller is run with.
type Loop struct {
	View   *view.View
	Writer plan.Writer
	// Settle returns once the view holds every write made so far.
	Settle func(context.Context) error
	// Grounds, if set, reads what can make Writer refuse a write in a namespace.
	Grounds func(r *view.Reader, namespace string)
	Events  Recorder
	Log     *slog.Logger
}

// Run runs the controllers until ctx ends.
func (l Loop) Run(ctx context.Context, controllers []plan.Controller) {
	var workers sync.WaitGroup
	for _, controller := range controllers {
		r := &runner{Loop: l, controller: controller, workers: &workers, queue: workqueue.NewTypedRateLimitingQueue(
			workqueue.NewTypedItemExponentialFailureRateLimiter[view.Key](firstRetry, lastRetry))}
		r.tracker = l.View.Track(controller.Kinds, r.queue.Add)
		defer r.tracker.Close()
		if len(controller.Kinds) == 0 {
			r.queue.Add(view.Key{})
		}
		context.AfterFunc(ctx, r.queue.ShutDown)
		workers.Go(func() { r.work(ctx) })
	}
	workers.Wait()
}

type runner struct {
	Loop
	controller plan.Controller
	tracker    *view.Tracker
	workers    *sync.WaitGroup
	queue      workqueue.TypedRateLimitingInterface[view.Key]
	refusals   sync.Map // view.Key to *plan.Refusal
}

func (r *runner) work(ctx context.Context) {
	places, idle := semaphore.NewWeighted(passesAtOnce), make(chan view.Key)
	take := func(subject view.Key) {
		// A pass that waits for a webhook gives up its place, so other subjects go on.
		passing, gaveUp := waiting.Watch(ctx, func() { places.Release(1) })
		r.pass(passing, subject)
		if r.queue.Done(subject); !gaveUp() {
			places.Release(1)
		}
	}
	defer close(idle)
	for places.Acquire(ctx, 1) == nil {
		subject, closed := r.queue.Get()
		if closed || ctx.Err() != nil {
			return
		}
		select {
		case idle <- subject:
		default:
			r.workers.Go(func() { takeUntilIdle(subject, idle, take) })
		}
	}
}

// takeUntilIdle waits a moment for more work, which spares a new goroutine growing its stack.
func takeUntilIdle(subject view.Key, more <-chan view.Key, take func(view.Key)) {
	patience := time.NewTimer(longestIdle)
	for given := true; given; {
		patience.Stop()
		take(subject)
		patience.Reset(longestIdle)
		select {
		case subject, given = <-more:
		case <-patience.C:
			return
		}
	}
}

func (r *runner) pass(ctx context.Context, subject view.Key) {
	last, _ := r.refusals.LoadAndDelete(subject)
	refused, _ := last.(*plan.Refusal)
	next, took, err := r.plan(subject, refused)
	defer rest(time.Now(), took)
	if err != nil {
		r.Log.Error("controller failed", "controller", r.controller.Name, "subject", subject.String(), "cause", err)
		r.queue.AddRateLimited(subject)
		return
	}
	if !next.Recheck.IsZero() {
		r.queue.AddAfter(subject, time.Until(next.Recheck))
	}
	refusal, applied := r.apply(ctx, next)
	if len(next.Writes) > 0 && r.Settle(ctx) != nil {
		return
	}
	if refusal != nil {
		r.refusals.Store(subject, refusal)
		if refused == nil {
			r.Log.Warn("write refused", "controller", r.controller.Name, "subject", subject.String(), "cause", refusal.Message)
		}
	}
	// A pass that knew of a refusal is followed by one that can say it is over.
	if applied && refused == nil {
		r.queue.Forget(subject)
	} else {
		r.queue.AddRateLimited(subject)
	}
}

// rest holds back the pass after a slow plan. The view takes in no change during
// a plan, so otherwise each one of thousands of changes would wait for a plan of its own.
func rest(planned time.Time, took time.Duration) {
	if took > slowPlan {
		time.Sleep(min(4*took, longestRest) - time.Since(planned))
	}
}

// plan contains a panic, so that one odd object cannot keep the server down.
func (r *runner) plan(subject view.Key, refused *plan.Refusal) (next plan.Plan, took time.Duration, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	r.tracker.Read(subject, func(reader *view.Reader) {
		now := time.Now()
		next = r.controller.Plan(plan.Pass{View: reader, Subject: subject, Now: now, Refused: refused})
		took = time.Since(now)
		if refused != nil && r.Grounds != nil {
			r.Grounds(reader, subject.Namespace)
		}
	})
	return next, took, nil
}
