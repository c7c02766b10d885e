package simulation

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/agent/images"
	"coracle/agent/pods/lifecycle"
	"coracle/agent/runtime"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
	"coracle/internal/claimrules"
	"coracle/internal/localvolume"
)

// sandbox is what a machine has of a pod, which has one container. It outlives the agent.
type sandbox struct {
	pod  *corev1.Pod
	ip   string
	gate *gate
	runs []runtime.Container
}

func (b *sandbox) detach() { b.ip, b.gate = "", nil }

// live returns the run that has not exited, or nil.
func (b *sandbox) live() *runtime.Container {
	if last := len(b.runs) - 1; last >= 0 && b.runs[last].Exit == nil {
		return &b.runs[last]
	}
	return nil
}

func (b *sandbox) exit(code int32, now time.Time) {
	if run := b.live(); run != nil {
		run.Exit = &runtime.Exit{Code: code, Reason: "Exited", FinishedAt: now}
	}
}

// worker carries out what package lifecycle plans for one pod.
type worker struct {
	*node
	box     *sandbox
	state   *lifecycle.State
	volume  *corev1.PersistentVolume
	flights map[lifecycle.Step]*timer
	recheck *timer

	status, reported *corev1.PodStatus
	heldSince        time.Time
	gone             bool
}

// newWorker takes a nil pod for a leftover, which is known only by its runs.
func newWorker(n *node, box *sandbox, pod *corev1.Pod) *worker {
	if pod == nil {
		pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: box.pod.UID}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main"}}}}
	}
	w := &worker{node: n, box: box, status: &pod.Status, flights: map[lifecycle.Step]*timer{}}
	w.state = lifecycle.New(pod, fmt.Sprint("boot", n.machine.life), box.runs, n.localTime())
	w.state.HostIP, w.state.IP = n.address, box.ip
	w.recheck = &timer{world: n.world, owner: &n.agent, do: w.pass}
	return w
}

func (w *worker) assign(pod *corev1.Pod, volumes map[string]*corev1.PersistentVolume) {
	changed := w.reported == nil
	if pod == nil || w.state.Absent {
		changed, w.state.Absent = !w.state.Absent, true
	} else if pod != w.state.Pod {
		changed = true
		w.state.Want(pod)
	}
	for _, use := range claimrules.Uses(w.state.Pod) {
		if volume := volumes[use.Claim]; volume != w.volume && !w.state.Absent {
			changed, w.volume = true, volume
			w.state.Volumes.Wanted++
			w.state.Retry(lifecycle.SyncVolumes)
		}
	}
	if changed {
		w.pass()
	}
}

func (w *worker) pass() {
	now := w.localTime()
	w.state.Observe(w.box.runs, now)
	w.state.Advance(now)
	next := w.state.Plan(now)
	for step, flight := range w.flights {
		if step.Action.Interruptible() && !slices.Contains(next.Steps, step) {
			flight.Stop()
			w.land(step)
			w.pass()
			return
		}
	}
	for _, step := range next.Steps {
		if !w.state.Busy[step] {
			w.launch(step)
		}
	}
	if due := w.tell(now); next.Recheck.IsZero() || !due.IsZero() && due.Before(next.Recheck) {
		next.Recheck = due
	}
	if w.recheck.Stop(); w.state.Absent && w.state.Removed {
		delete(w.workers, w.box.pod.UID)
	} else if !next.Recheck.IsZero() {
		w.recheck.Reset(w.clock.real(next.Recheck.Sub(now)))
	}
}

// tell reports what is due, and returns when a status that it holds back will be.
func (w *worker) tell(now time.Time) (due time.Time) {
	if w.state.Absent || w.gone {
		return due
	}
	over := lifecycle.Terminal(w.state.Pod.Status.Phase)
	if !over {
		w.status = w.state.Status(w.status, now)
	}
	if w.gone = w.state.Removed; !w.gone {
		if over || reflect.DeepEqual(w.status, w.reported) {
			w.heldSince = time.Time{}
			return due
		}
		w.heldSince = cmp.Or(w.heldSince, now)
		if due = w.heldSince.Add(w.state.Hold(cmp.Or(w.reported, &w.state.Pod.Status), w.status)); now.Before(due) {
			return due
		}
	}
	w.reported, w.heldSince = w.status, time.Time{}
	w.report(&reports.PodReport{ObjectMeta: metav1.ObjectMeta{Name: string(w.box.pod.UID)}, Status: *w.status, Gone: w.gone})
	return time.Time{}
}

func (w *worker) launch(step lifecycle.Step) {
	flight := &timer{world: w.world, owner: &w.agent, do: func() {
		w.land(step)
		if trouble := w.perform(step); trouble != "" {
			w.state.Fail(step.Task, "", trouble, w.localTime())
		} else {
			delete(w.state.Troubles, step.Task)
		}
		w.pass()
	}}
	w.flights[step], w.state.Busy[step] = flight, true
	switch {
	case step.Action == lifecycle.AwaitPorts && w.box.pod.Spec.Containers[0].Image == plantest.NeverReady:
	case step.Action == lifecycle.Stop && w.chance(10): // it ignores its stop signal
		flight.Reset(w.clock.real(max(step.KillAt.Sub(w.localTime()), 0)))
	default:
		flight.Reset(w.between(time.Millisecond, 40*time.Millisecond))
	}
}

func (w *worker) land(step lifecycle.Step) {
	delete(w.flights, step)
	delete(w.state.Busy, step)
}

// perform plays the runtime, the network and the disk. It returns why the step failed, if it did.
func (w *worker) perform(step lifecycle.Step) (trouble string) {
	switch c := w.state.Container(step.Container); step.Action {
	case lifecycle.Attach:
		return w.attach()
	case lifecycle.SyncVolumes:
		return w.mount()
	case lifecycle.Pull:
		c.Image = &images.Image{}
	case lifecycle.Start:
		w.start(c)
	case lifecycle.AwaitPorts:
		c.Last().Ready = true
	case lifecycle.Stop:
		w.box.exit(0, w.localTime())
	case lifecycle.Prune:
		w.box.runs, c.Runs = slices.DeleteFunc(w.box.runs, func(run runtime.Container) bool { return run.ID == step.Subject }), c.Runs[1:]
	case lifecycle.Release:
		w.box.detach()
		w.state.Released = true
	case lifecycle.Remove:
		w.box.detach()
		w.box.runs, w.state.Removed = nil, true
		delete(w.sandboxes, w.box.pod.UID)
	default:
		w.Fatalf("no model of the action %q", step.Action)
	}
	return ""
}

func (w *worker) attach() (trouble string) {
	if !w.ordered {
		return "no orders yet"
	}
	if w.box.ip == "" {
		if w.box.ip = w.freeAddress(); w.holder.NeedsGate(w.state.Pod) {
			w.box.gate = &gate{}
		}
		w.ask()
	}
	if !w.state.Begun() && w.holder.CutOff(w.state.Pod, w.localTime()) {
		return "the gate is shut"
	}
	w.state.Attached, w.state.IP = true, w.box.ip
	return ""
}

func (w *worker) mount() (trouble string) {
	if len(w.state.Pod.Spec.Volumes) > 0 {
		if w.volume == nil {
			return "the claim is not bound"
		}
		if _, exists := w.folders[w.volume.Name]; !exists {
			if metav1.HasAnnotation(w.volume.ObjectMeta, localvolume.UsedAnnotation) {
				return "the folder is gone"
			}
			w.folders[w.volume.Name] = false
		}
	}
	w.state.Volumes.Ready, w.state.Volumes.Synced = true, w.state.Volumes.Wanted
	return ""
}

func (w *worker) start(c *lifecycle.Container) {
	attempt, note := w.state.NextRun(c)
	id := fmt.Sprint(w.box.pod.UID, "#", attempt)
	w.box.runs = append(w.box.runs, runtime.Container{
		ID: id, Name: c.Spec.Name, Attempt: attempt, Note: note, Image: c.Spec.Image, ImageName: c.Spec.Image, StartedAt: w.localTime(),
	})
	c.Image = nil
	w.log("%s starts %s (%s, %s)", w.name, w.box.pod.Name, id, c.Spec.Image)
	w.witnessStart(w.node, w.box, w.volume)
	if code, exits := map[string]int32{plantest.Crashes: 1, plantest.Succeeds: 0}[c.Spec.Image]; exits {
		w.after(&w.machine, 300*time.Millisecond, func() {
			if run := w.box.live(); run != nil && run.ID == id {
				w.endRun(w.box, code)
			}
		})
	}
}

// endRun is a container's exit of its own accord.
func (n *node) endRun(box *sandbox, code int32) {
	box.exit(code, n.localTime())
	n.after(&n.agent, 0, func() {
		if w := n.workers[box.pod.UID]; w != nil {
			w.pass()
		}
	})
}
