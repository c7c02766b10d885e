package lifecycle

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	always    = corev1.RestartPolicyAlways
	onFailure = corev1.RestartPolicyOnFailure
	never     = corev1.RestartPolicyNever
)

var sleepHook = &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 1}}

func running(pod *corev1.Pod) *world {
	w := newWorld(pod)
	w.settle()
	return w
}

func (w *world) shows(t *testing.T, want string) {
	t.Helper()
	if got := w.summary(); got != want {
		t.Fatalf("status is %q, want %q", got, want)
	}
}

func (w *world) did(t *testing.T, want string) {
	t.Helper()
	if got := strings.Join(w.history, ", "); got != want {
		t.Fatalf("did %q, want %q", got, want)
	}
	w.history = nil
}

func (w *world) busyWith(t *testing.T, action Action, container string) Step {
	t.Helper()
	step, ok := w.step(action, container)
	if !ok {
		t.Fatalf("no %s of %q among %v", action, container, w.underWay())
	}
	return step
}

func TestNetworkVolumesAndImagesOverlap(t *testing.T) {
	w := newWorld(podOf(always, "a b"))
	for _, task := range []Task{{Attach, ""}, {SyncVolumes, ""}, {Pull, "a"}, {Pull, "b"}} {
		w.busyWith(t, task.Action, task.Container)
	}
	w.shows(t, "Pending a=ContainerCreating#0 b=ContainerCreating#0")
	w.settle()
	w.shows(t, "Running ready a=running#0 b=running#0")
	if len(w.plan.Steps) > 0 || !w.plan.Recheck.IsZero() {
		t.Errorf("a settled pod plans %v", w.plan)
	}
}

func TestRestartPolicies(t *testing.T) {
	for _, c := range []struct {
		policy     corev1.RestartPolicy
		containers string
		code       int32
		want       string
	}{
		{always, "a", 0, "Running ready a=running#1"},
		{always, "a", 1, "Running ready a=running#1"},
		{onFailure, "a", 0, "Succeeded a=Completed#0"},
		{onFailure, "a", 1, "Running ready a=running#1"},
		{never, "a", 0, "Succeeded a=Completed#0"},
		{never, "a", 1, "Failed a=Error#0"},
		{never, "a b", 1, "Running a=Error#0 b=running#0"},
		{always, "init:a b", 0, "Running ready a=Completed#0 b=running#0"},
		{always, "init:a b", 1, "Pending a=running#1 b=PodInitializing#0"},
		{never, "init:a b", 1, "Failed a=Error#0 b=PodInitializing#0"},
		{never, "sidecar:a b", 1, "Running ready a=running#1 b=running#0"},
		{never, "sidecar:s a", 0, "Succeeded s=Completed#0 a=Completed#0"},
	} {
		t.Run(string(c.policy)+" "+c.containers, func(t *testing.T) {
			w := running(podOf(c.policy, c.containers))
			w.exit("a", c.code)
			w.settle()
			w.shows(t, c.want)
		})
	}
}

func TestBackoffDoublesSurvivesTheAgentAndIsForgotten(t *testing.T) {
	w := running(podOf(always, "a"))
	crash := func() (rest time.Duration) {
		w.exit("a", 1)
		if w.restartAgent(); !w.plan.Recheck.IsZero() {
			rest = w.plan.Recheck.Sub(w.now)
			if !strings.Contains(w.summary(), "CrashLoopBackOff") {
				t.Errorf("resting, it shows %s", w.summary())
			}
		}
		w.wait(rest)
		w.settle()
		return rest / time.Second
	}
	var rests []time.Duration
	for range 8 {
		rests = append(rests, crash())
	}
	w.wait(steadyRun)
	rests = append(rests, crash(), crash())
	if want := []time.Duration{0, 10, 20, 40, 80, 160, 300, 300, 0, 10}; !slices.Equal(rests, want) {
		t.Errorf("rested %d s, want %d", rests, want)
	}
	if len(w.runs) != keptRuns {
		t.Errorf("%d runs are kept", len(w.runs))
	}
}

func TestAFailedPullBacksOffUntilAnImport(t *testing.T) {
	w := newWorld(podOf(always, "a b"))
	w.fail(w.busyWith(t, Pull, "a"))
	w.settle()
	w.shows(t, "Pending a=ErrImagePull#0 b=running#0")
	before := w.status
	w.wait(pullErrorShown)
	w.shows(t, "Pending a=ImagePullBackOff#0 b=running#0")
	if events := w.BackOffs(before, w.status); len(events) != 2 || events[0].FieldPath != "spec.containers{a}" {
		t.Errorf("events: %v", events)
	}
	w.Retry(Pull)
	w.pass()
	w.settle()
	w.shows(t, "Running ready a=running#0 b=running#0")
}

func TestANewImageRestartsOnlyItsContainer(t *testing.T) {
	w := running(podOf(never, "a b"))
	w.edit(func(pod *corev1.Pod) { pod.Spec.Containers[0].Image, pod.Spec.Containers[1].Image = "v2", "v1@digest" })
	w.settle()
	w.did(t, "start a#0, start b#0, stop a#0, start a#1")
}

func TestSidecarsStartFirstAndStopLast(t *testing.T) {
	pod := podOf(always, "sidecar:s1 init:i sidecar:s2 a")
	pod.Spec.InitContainers[0].StartupProbe = &corev1.Probe{}
	w := newWorld(pod)
	w.settle(Startup)
	w.did(t, "start s1#0")
	w.settle()
	w.exit("i", 0)
	w.settle()
	w.delete(30)
	w.settle()
	w.did(t, "start i#0, start s2#0, start a#0, stop a#0, stop s2#0, stop s1#0")
	if !w.Removed {
		t.Error("not removed")
	}
}

func TestPostStartHoldsBackLaterContainers(t *testing.T) {
	pod := podOf(always, "a b")
	pod.Spec.Containers[0].Lifecycle = &corev1.Lifecycle{PostStart: sleepHook}
	w := newWorld(pod)
	w.settle(PostStart)
	w.shows(t, "Pending a=ContainerCreating#0 b=ContainerCreating#0")
	w.did(t, "start a#0")
	w.fail(w.busyWith(t, PostStart, "a"))
	w.settle()
	w.shows(t, "Running ready a=running#1 b=running#0")
}

func TestTheGracePeriod(t *testing.T) {
	pod := podOf(always, "a b")
	pod.Spec.Containers[1].Lifecycle = &corev1.Lifecycle{PreStop: sleepHook}
	w := running(pod)
	killedIn := func(name string, want time.Duration) {
		t.Helper()
		if got := w.busyWith(t, Stop, name).KillAt.Sub(w.now); got != want {
			t.Fatalf("%s is killed in %s, want %s", name, got, want)
		}
	}
	w.delete(30)
	w.wait(time.Second)
	killedIn("a", 29*time.Second)
	w.busyWith(t, PreStop, "b")
	w.delete(5)
	w.wait(5 * time.Second)
	killedIn("a", 0)
	killedIn("b", lastChance)
}

func TestActiveDeadline(t *testing.T) {
	pod := podOf(always, "a")
	pod.Spec.ActiveDeadlineSeconds = ptr.To[int64](60)
	w := running(pod)
	w.store()
	w.wait(40 * time.Second)
	w.restartAgent()
	w.wait(20 * time.Second)
	w.settle()
	w.shows(t, "Failed DeadlineExceeded a=Completed#0")
}

func TestReadinessGates(t *testing.T) {
	pod := podOf(always, "a")
	pod.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: "example.com/open"}}
	w := running(pod)
	w.shows(t, "Running a=running#0")
	w.edit(func(pod *corev1.Pod) {
		pod.Status.Conditions = []corev1.PodCondition{{Type: "example.com/open", Status: corev1.ConditionTrue}}
	})
	w.shows(t, "Running ready a=running#0")
}

func TestAdoptionChangesNothing(t *testing.T) {
	pod := podOf(always, "init:i a")
	a := &pod.Spec.Containers[0]
	a.StartupProbe, a.ReadinessProbe, a.Lifecycle = &corev1.Probe{}, &corev1.Probe{}, &corev1.Lifecycle{PostStart: sleepHook}
	w := running(pod)
	w.exit("i", 0)
	w.settle()
	w.store()
	w.restartAgent()
	w.shows(t, "Running ready i=Completed#0 a=running#0")
	w.settle()
	w.did(t, "start i#0, start a#0")
}

func TestAfterAReboot(t *testing.T) {
	for _, c := range []struct {
		policy           corev1.RestartPolicy
		containers, want string
	}{
		{always, "init:a b", "Running a=running#1 b=Unknown#0"},
		{onFailure, "a b", "Running a=Completed#0 b=running#1"},
		{never, "a b", "Failed a=Completed#0 b=Unknown#0"},
		{onFailure, "a", "Succeeded a=Completed#0"},
	} {
		t.Run(string(c.policy)+" "+c.containers, func(t *testing.T) {
			w := running(podOf(c.policy, c.containers))
			w.exit("a", 0)
			w.settle(Release)
			w.reboot()
			w.settle()
			w.shows(t, c.want)
		})
	}
}

func TestANodeThatLostItsDiskRepeatsNothingUnasked(t *testing.T) {
	for policy, want := range map[corev1.RestartPolicy]string{never: "Failed a=ContainerStatusUnknown#0", always: "Running ready a=running#1"} {
		w := running(podOf(policy, "a"))
		w.store()
		w.runs = nil
		w.reboot()
		w.settle()
		w.shows(t, want)
	}
}

func TestPassingStagesAreHeldBack(t *testing.T) {
	w := newWorld(podOf(always, "a"))
	nothing := &corev1.PodStatus{}
	held := func(reported *corev1.PodStatus, want time.Duration) {
		t.Helper()
		if got := w.Hold(reported, w.status); got != want {
			t.Errorf("%s is held for %s, want %s", w.summary(), got, want)
		}
	}
	held(nothing, creationHold)
	w.settle(AwaitPorts)
	held(nothing, progressHold)
	w.settle()
	held(nothing, 0)
	ready := w.status
	w.exit("a", 1)
	held(ready, 0)
}
