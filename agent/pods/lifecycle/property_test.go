package lifecycle

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomPod(r *rand.Rand) *corev1.Pod {
	pod := podOf(pick(r, always, onFailure, never),
		pick(r, "", "init:i", "sidecar:s", "init:i sidecar:s", "sidecar:s init:i sidecar:t")+pick(r, " a", " a b"))
	pod.Spec.ActiveDeadlineSeconds = pick(r, nil, nil, nil, ptr.To[int64](600))
	long := []*corev1.Container{&pod.Spec.Containers[0]}
	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil {
			long = append(long, c)
		}
	}
	for _, c := range long {
		c.StartupProbe, c.LivenessProbe, c.ReadinessProbe = pick(r, nil, &corev1.Probe{}), pick(r, nil, &corev1.Probe{}), pick(r, nil, &corev1.Probe{})
		c.Lifecycle = &corev1.Lifecycle{PostStart: pick(r, nil, sleepHook), PreStop: pick(r, nil, sleepHook)}
	}
	return pod
}

func (w *world) disturb(r *rand.Rand) {
	steps := w.underWay()
	switch roll := r.IntN(200); {
	case roll < 120 && len(steps) > 0:
		w.succeed(pick(r, steps...))
	case roll < 135 && len(steps) > 0:
		w.fail(pick(r, steps...))
	case roll < 160:
		w.exit(pick(r, w.Containers...).Spec.Name, pick[int32](r, 0, 0, 1))
	case roll < 178:
		w.wait(pick(r, time.Second, 5*time.Second, time.Minute))
	case roll < 190:
		w.store()
	case roll < 194 && !w.Removed:
		w.restartAgent()
	case roll < 196 && !w.Removed:
		w.reboot()
	case roll < 199 && w.Pod.Spec.RestartPolicy != never:
		w.edit(func(pod *corev1.Pod) { pod.Spec.Containers[0].Image += "+" })
	case roll == 199:
		w.delete(30)
	}
}

// broken returns the first invariant that does not hold.
func (w *world) broken() string {
	for _, step := range w.plan.Steps {
		if problem := w.unsafe(step); problem != "" {
			return fmt.Sprintf("%s of %q %s", step.Action, step.Container, problem)
		}
	}
	for _, c := range w.Containers {
		if c.longLived() && isReady(w.status) && w.liveRun(c.Spec.Name) < 0 {
			return "ready without " + c.Spec.Name
		}
		if Terminal(w.status.Phase) && w.liveRun(c.Spec.Name) >= 0 {
			return "finished, but running " + c.Spec.Name
		}
	}
	now := containerStatuses(w.status)
	for i, stored := range containerStatuses(&w.Pod.Status) {
		if now[i].RestartCount < stored.RestartCount {
			return "the restart count fell"
		}
	}
	// Nothing polls, so nothing may change before the plan asks to be made again.
	later := w.now.Add(time.Hour)
	if !w.plan.Recheck.IsZero() {
		later = w.plan.Recheck.Add(-time.Millisecond)
	}
	if later.Before(w.now) || !reflect.DeepEqual(w.Plan(later).Steps, w.plan.Steps) || !reflect.DeepEqual(w.Status(w.status, later), w.status) {
		return "the plan or the status changes before the recheck"
	}
	return ""
}

func (w *world) unsafe(step Step) string {
	c := w.Container(step.Container)
	live := func(c *Container) bool { return w.liveRun(c.Spec.Name) >= 0 }
	switch step.Action {
	case Start:
		earlier := w.Containers[:slices.Index(w.Containers, c)]
		switch {
		case live(c):
			return "while it runs"
		case !w.Attached || !w.Volumes.Ready:
			return "before the network and the volumes"
		case w.Pod.DeletionTimestamp != nil || Terminal(w.Pod.Status.Phase):
			return "in a pod that has ended"
		case c.Role == Main && c.Last() != nil && w.Pod.Spec.RestartPolicy == never:
			return "a second time under Never"
		case slices.ContainsFunc(earlier, func(c *Container) bool { return c.Role == Init && (!c.succeeded() || !w.ranThisBoot(c)) }):
			return "before an init container has succeeded"
		}
	case Release, Remove:
		if slices.ContainsFunc(w.Containers, live) || len(w.Busy) > 1 {
			return "while something is under way"
		}
	}
	return ""
}

func TestAnyHistoryIsSafeAndSettles(t *testing.T) {
	for seed := range uint64(400) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := newWorld(randomPod(r))
		for range 120 {
			w.disturb(r)
			if problem := w.broken(); problem != "" {
				t.Fatalf("seed %d: %s\n%s\n%v", seed, problem, w.summary(), w.history)
			}
		}
		for range 6 {
			w.wait(maxBackoff)
			w.settle()
			w.exit("i", 0)
			w.settle()
		}
		partlyDone := w.Pod.Spec.RestartPolicy != always && w.status.Phase == corev1.PodRunning
		if !isReady(w.status) && !partlyDone && !w.Released && !w.Removed {
			t.Fatalf("seed %d: stuck as %s with %v", seed, w.summary(), w.underWay())
		}
		w.delete(30)
		w.wait(maxRetry)
		if w.settle(); !w.Removed || !Terminal(w.status.Phase) || len(w.plan.Steps) > 0 {
			t.Fatalf("seed %d: deleted, but left as %s with %v", seed, w.summary(), w.underWay())
		}
	}
}
