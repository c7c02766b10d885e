package loop_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/loop"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// world is a store that fails writes as told, and keeps a transcript.
type world struct {
	view     *view.View
	mu       sync.Mutex
	failures []error
	events   []string
}

func (w *world) Write(_ context.Context, _ string, write plan.Write) (view.Object, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.failures) > 0 {
		defer func() { w.failures = w.failures[1:] }()
		return nil, w.failures[0]
	}
	w.view.Put(write.Object)
	return write.Object, nil
}

func (w *world) Record(_ corev1.EventSource, _ runtime.Object, _, _, message string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, message)
}

// run gives a controller an hour of fake time with one ConfigMap.
func run(t *testing.T, failures []error, planner func(plan.Pass, *corev1.ConfigMap) plan.Plan) (events []string) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{view: view.New(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "subject"}}), failures: failures}
		ctx, stop := context.WithTimeout(t.Context(), time.Hour)
		defer stop()
		loop.Loop{View: w.view, Writer: w, Settle: context.Context.Err, Events: w, Log: slog.New(slog.DiscardHandler)}.
			Run(ctx, []plan.Controller{plan.For("test", planner)})
		events = w.events
	})
	return events
}

func TestARefusalIsShownAndARaceIsNot(t *testing.T) {
	var refusals []string
	events := run(t, []error{apierrors.NewConflict(corev1.Resource("secrets"), "s", nil), errors.New("over quota")},
		func(pass plan.Pass, subject *corev1.ConfigMap) (p plan.Plan) {
			if pass.Refused != nil {
				refusals = append(refusals, pass.Refused.Kind+": "+pass.Refused.Message)
			}
			if view.Get[*corev1.Secret](pass.View, "", "s") == nil {
				p.Add(plan.Write{
					Verb: plan.Create, Object: &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "s"}},
					Done: plan.Normal(subject, "", "made {name}"), Failed: plan.Warning(subject, "", "failed: {error}"),
				})
				p.Record(plan.Normal(subject, "", "all done"))
			}
			return p
		})
	if !slices.Equal(events, []string{"failed: over quota", "made s", "all done"}) || !slices.Equal(refusals, []string{"Secret: over quota"}) {
		t.Errorf("events %q, refusals %q", events, refusals)
	}
}

func TestASubjectOutlivesAPanicAndIsRecheckedOnTime(t *testing.T) {
	var passes []time.Time
	run(t, nil, func(pass plan.Pass, _ *corev1.ConfigMap) (p plan.Plan) {
		switch passes = append(passes, pass.Now); len(passes) {
		case 1:
			panic("odd object")
		case 2:
			p.RecheckAt(pass.Now.Add(time.Minute))
		}
		return p
	})
	if len(passes) != 3 || passes[2].Sub(passes[1]) != time.Minute {
		t.Errorf("passes at %v", passes)
	}
}

func TestOnlyASlowPlanIsFollowedByARest(t *testing.T) {
	for took, rest := range map[time.Duration]time.Duration{
		time.Millisecond: 0, 10 * time.Millisecond: 40 * time.Millisecond, time.Second: 200 * time.Millisecond,
	} {
		var passes []time.Time
		run(t, nil, func(pass plan.Pass, _ *corev1.ConfigMap) (p plan.Plan) {
			if passes = append(passes, pass.Now); len(passes) == 1 {
				time.Sleep(took)
				p.RecheckAt(pass.Now)
			}
			return p
		})
		if len(passes) != 2 || passes[1].Sub(passes[0]) != took+rest {
			t.Errorf("a plan of %v gave passes at %v, want a rest of %v", took, passes, rest)
		}
	}
}
