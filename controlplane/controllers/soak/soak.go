// Package soak holds a rollout after its first step until one of its new pods
// has stayed up for a second, which an image that crashes at start never does.
//
// The API's timestamps are too coarse for that and come from other clocks, so
// the times are kept in memory. A new server waits the second again.
package soak

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Period is how long a new pod must stay up.
const Period = time.Second

// soakRecord is what is known of one workload's latest rollout. It has no
// namespace, so that it is not taken for a namespace's content.
type soakRecord struct {
	metav1.ObjectMeta
	rollout rollout
	passed  bool
	seen    map[spell]time.Time
}

type rollout struct {
	workload types.UID
	revision int64
}

// A spell is a stretch of a pod's life with no restart and no lapse in readiness.
type spell struct {
	pod        types.UID
	restarts   int
	readySince int64
}

// Controller is plan.For for a workload that calls Passed: it also drops the
// record of one that is gone.
func Controller[T view.Object](name string, planFor func(plan.Pass, T) plan.Plan) plan.Controller {
	controller := plan.For(name, planFor)
	planSubject := controller.Plan
	controller.Plan = func(pass plan.Pass) plan.Plan {
		p := planSubject(pass)
		if pass.View.Object(pass.Subject) == nil {
			if record := view.Get[*soakRecord](pass.View, "", pass.Subject.String()); record != nil {
				p.Do(plan.Forget, record)
			}
		}
		return p
	}
	return controller
}

// Passed reports whether the rollout of a revision, whose pods are given, may
// count on them. A workload's own minReadySeconds takes the place of the soak,
// unless it is 1: that counts from a time that is rounded down, and can be over at once.
func Passed(judge podset.Judge, workload view.Object, revision int64, pods []*corev1.Pod) bool {
	if judge.MinReadySeconds > 1 {
		return true
	}
	next := &soakRecord{rollout: rollout{workload.GetUID(), revision}, seen: map[spell]time.Time{}}
	next.Name = view.KeyOf(workload).String()
	last := view.Get[*soakRecord](judge.Pass.View, "", next.Name)
	if last == nil || last.rollout != next.rollout {
		last = &soakRecord{}
	}
	if last.passed {
		return true
	}
	for _, pod := range pods {
		if !podstate.Active(pod) || !podstate.Ready(pod) {
			continue
		}
		current := spell{pod.UID, podset.Restarts(pod), podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Unix()}
		since, known := last.seen[current]
		if !known {
			since = judge.Pass.Now
		}
		if judge.Reached(since.Add(Period)) {
			next.passed, next.seen = true, nil
			break
		}
		next.seen[current] = since
	}
	if next.passed || !maps.Equal(next.seen, last.seen) {
		judge.Plan.Do(plan.Remember, next)
	}
	return next.passed
}
