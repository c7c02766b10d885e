package pods

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/pods/lifecycle"
	"coracle/agent/volumes"
	"coracle/internal/wakeup"
)

// worker looks after one pod. Only its own goroutine touches the state: steps
// run beside it, and send it functions that record their results.
type worker struct {
	*node
	uid     types.UID
	dir     string
	volumes *volumes.Set
	demand  demand

	// Shared with the manager.
	wake, imported   wakeup.Signal
	latest           atomic.Pointer[assignment.Assignment]
	absent           atomic.Bool
	finished, halted atomic.Bool
	rejection        *lifecycle.Failure
	foundIP          netip.Addr

	given   assignment.Assignment
	state   *lifecycle.State
	netns   string
	renewal int64 // the last of the node's renewals that the volumes were told of
	flights map[lifecycle.Step]*flight
	results chan func()
	reporter
}

// flight is a step under way.
type flight struct {
	cancel context.CancelFunc
	// outdated says that what it works from has changed, so a failure is no reason to wait.
	outdated bool
}

func newWorker(n *node, given assignment.Assignment, foundIP netip.Addr) *worker {
	uid := given.Pod.UID
	dir := filepath.Join(n.podsDir(), string(uid))
	w := &worker{
		node: n, uid: uid, dir: dir, volumes: n.volumes.Pod(uid, dir), demand: demandOf(given.Pod),
		wake: wakeup.New(), imported: wakeup.New(), foundIP: foundIP,
		given: given, renewal: n.renewals.Load(), flights: map[lifecycle.Step]*flight{}, results: make(chan func()),
	}
	w.latest.Store(&given)
	return w
}

// assign is the manager's call. An assignment with no pod ends the pod for good.
func (w *worker) assign(given assignment.Assignment) {
	switch latest := w.latest.Load(); {
	case w.absent.Load():
		return
	case given.Pod == nil:
		w.absent.Store(true)
	case given.Pod != latest.Pod || !sameSources(given, *latest):
		w.latest.Store(&given)
	default:
		return
	}
	w.wake.Raise()
}

func sameSources(a, b assignment.Assignment) bool {
	return maps.Equal(a.ConfigMaps, b.ConfigMaps) && maps.Equal(a.Secrets, b.Secrets) && maps.Equal(a.Volumes, b.Volumes)
}

func (w *worker) run(ctx context.Context) {
	defer func() {
		for len(w.flights) > 0 {
			(<-w.results)()
		}
	}()
	w.adopt(ctx)
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for ctx.Err() == nil {
		recheck := w.pass(ctx)
		if w.state.Halted() {
			w.halted.Store(true)
			w.halts.Raise()
		}
		if w.state.Absent && w.state.Removed {
			return
		}
		if timer.Stop(); !recheck.IsZero() {
			timer.Reset(time.Until(recheck))
		}
		select {
		case <-ctx.Done():
		case <-timer.C:
		case <-w.wake:
		case <-w.imported:
			w.retry(lifecycle.Pull)
		case record := <-w.results:
			record()
		}
	}
}

// adopt builds the state from what the node has, which for a new pod is nothing.
func (w *worker) adopt(ctx context.Context) {
	runs := w.runtime.Containers(w.uid)
	if pod := w.given.Pod; len(pod.Spec.Containers) == 0 { // a leftover, known only by its runs
		for _, run := range runs {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: run.Name})
		}
	}
	w.state = lifecycle.New(w.given.Pod, w.boot, runs, time.Now())
	w.state.HostIP, w.state.Volumes.Limited = w.NodeIP.String(), volumes.Limited(w.given.Pod)
	if w.given.Pod.Spec.HostNetwork {
		w.state.IP = w.state.HostIP
	} else if w.foundIP.IsValid() {
		w.state.IP = w.foundIP.String()
	}
	if w.state.Failure = w.rejection; w.rejection != nil {
		w.event(nil, corev1.EventTypeWarning, w.rejection.Reason, strings.TrimPrefix(w.rejection.Message, rejectedPrefix))
	}
	for _, c := range w.state.Containers {
		for _, run := range c.Runs {
			if run.Exit != nil && run.Message == "" {
				run.Message = w.terminationMessage(ctx, run)
			}
		}
	}
	w.status = &w.given.Pod.Status
}

// pass brings the state up to date, acts on it and reports it. It returns when the next is due.
func (w *worker) pass(ctx context.Context) time.Time {
	w.takeAssignment()
	for _, run := range w.state.Observe(w.runtime.Containers(w.uid), time.Now()) {
		run.Message = w.terminationMessage(ctx, run)
	}
	now := time.Now()
	w.events = append(w.events, w.state.Advance(now)...)
	w.finished.Store(w.state.Finished())
	plan := w.state.Plan(now)
	reportAt := w.report(now)
	for step, f := range w.flights {
		if step.Action.Interruptible() && !slices.Contains(plan.Steps, step) {
			f.cancel()
		}
	}
	for _, step := range plan.Steps {
		if w.flights[step] == nil {
			w.launch(ctx, step)
		}
	}
	if plan.Recheck.IsZero() || !reportAt.IsZero() && reportAt.Before(plan.Recheck) {
		return reportAt
	}
	return plan.Recheck
}

func (w *worker) takeAssignment() {
	w.state.Absent, w.state.Halting = w.absent.Load(), w.halting.Load()
	old, given := w.given, *w.latest.Load()
	if w.given = given; given.Pod != old.Pod {
		w.state.Want(given.Pod)
	}
	if !sameSources(old, given) || !maps.Equal(old.Pod.Labels, given.Pod.Labels) || !maps.Equal(old.Pod.Annotations, given.Pod.Annotations) ||
		len(old.Pod.Spec.EphemeralContainers) != len(given.Pod.Spec.EphemeralContainers) {
		w.state.Volumes.Wanted++
		w.retry(lifecycle.SyncVolumes)
		w.retry(lifecycle.Start)
	}
	if renewal := w.renewals.Load(); renewal != w.renewal {
		w.renewal = renewal
		w.state.Volumes.Wanted++
		w.retry(lifecycle.SyncVolumes)
	}
	if !maps.Equal(old.Secrets, given.Secrets) {
		w.retry(lifecycle.Pull)
	}
}

func (w *worker) retry(action lifecycle.Action) {
	w.state.Retry(action)
	for step, f := range w.flights {
		f.outdated = f.outdated || step.Action == action
	}
}

// job is the part of a step that may block. It must not touch the worker's
// state itself, but hands changes to record. They are made together when the
// step ends, unless it was cut short.
type job func(ctx context.Context, record func(change func())) error

// setback is an error with the reason that a container's status shows for it.
type setback struct{ reason, message string }

func (s setback) Error() string { return s.message }

func (w *worker) launch(ctx context.Context, step lifecycle.Step) {
	work := w.jobFor(step)
	ctx, cancel := context.WithCancel(ctx)
	f := &flight{cancel: cancel}
	w.flights[step], w.state.Busy[step] = f, true
	go func() {
		var changes []func()
		err := work(ctx, func(change func()) { changes = append(changes, change) })
		w.results <- func() {
			delete(w.flights, step)
			delete(w.state.Busy, step)
			if ctx.Err() == nil {
				for _, change := range changes {
					change()
				}
				w.conclude(step.Task, f, err)
			}
			cancel()
		}
	}()
}

// post makes a job's change at once, without waiting for the job to end.
func (w *worker) post(ctx context.Context, change func()) {
	w.results <- func() {
		if ctx.Err() == nil {
			change()
		}
	}
}

func (w *worker) conclude(task lifecycle.Task, f *flight, err error) {
	if err == nil {
		delete(w.state.Troubles, task)
		return
	}
	if pod := w.given.Pod; w.state.Troubles[task].Message != err.Error() {
		w.log.Warn("pod step failed", "pod", pod.Namespace+"/"+pod.Name, "uid", w.uid, "step", task.Action, "container", task.Container, "error", err)
	}
	var known setback
	errors.As(err, &known)
	w.state.Fail(task, known.reason, err.Error(), time.Now())
	if f.outdated {
		w.state.Retry(task.Action)
	}
}
