package lifecycle

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/agent/images"
	"coracle/agent/runtime"
)

// world stands in for a worker, the runtime and the server.
type world struct {
	*State
	now    time.Time
	runs   []runtime.Container
	boots  int
	plan   Plan
	status *corev1.PodStatus
	// history lists the starts and stops, like "start a#0".
	history []string
}

// podOf reads names like "init:setup sidecar:proxy web".
func podOf(policy corev1.RestartPolicy, names string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", Namespace: "n", UID: "u"}, Spec: corev1.PodSpec{RestartPolicy: policy}}
	for _, word := range strings.Fields(names) {
		role, name, _ := strings.Cut(word, ":")
		switch c := (corev1.Container{Name: name, Image: "v1"}); role {
		case "sidecar":
			c.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
			fallthrough
		case "init":
			pod.Spec.InitContainers = append(pod.Spec.InitContainers, c)
		default:
			c.Name = word
			pod.Spec.Containers = append(pod.Spec.Containers, c)
		}
	}
	return pod
}

func newWorld(pod *corev1.Pod) *world {
	w := &world{now: time.Unix(1e9, 0), State: &State{Pod: pod}}
	w.restartAgent()
	return w
}

func (w *world) restartAgent() {
	ip := w.IP
	w.State, w.status = New(w.Pod, fmt.Sprint("boot", w.boots), w.runs, w.now), &w.Pod.Status
	w.IP = ip
	w.pass()
}

func (w *world) reboot() {
	for i := range w.runs {
		if w.runs[i].Exit == nil {
			w.runs[i].Exit = &runtime.Exit{Code: 255, Reason: "Unknown", FinishedAt: w.now}
		}
	}
	w.boots, w.IP = w.boots+1, ""
	w.restartAgent()
}

func (w *world) pass() {
	w.Observe(w.runs, w.now)
	w.Advance(w.now)
	w.plan, w.status = w.Plan(w.now), w.Status(w.status, w.now)
	for step := range w.Busy {
		if step.Action.Interruptible() && !slices.Contains(w.plan.Steps, step) {
			delete(w.Busy, step)
		}
	}
	w.plan = w.Plan(w.now)
	for _, step := range w.plan.Steps {
		w.Busy[step] = true
	}
}

func (w *world) edit(change func(*corev1.Pod)) {
	pod := w.Pod.DeepCopy()
	change(pod)
	w.Want(pod)
	w.pass()
}

// store makes the latest status the stored one.
func (w *world) store() {
	if !Terminal(w.Pod.Status.Phase) {
		w.edit(func(pod *corev1.Pod) { pod.Status = *w.status })
	}
}

func (w *world) delete(grace int64) {
	w.edit(func(pod *corev1.Pod) {
		pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = &metav1.Time{Time: w.now}, &grace
	})
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.pass()
}

func (w *world) liveRun(name string) int {
	return slices.IndexFunc(w.runs, func(r runtime.Container) bool { return r.Name == name && r.Exit == nil })
}

func (w *world) exit(name string, code int32) {
	if i := w.liveRun(name); i >= 0 {
		w.runs[i].Exit = &runtime.Exit{Code: code, Reason: map[bool]string{true: "Completed", false: "Error"}[code == 0], FinishedAt: w.now}
	}
	w.pass()
}

// underWay returns the busy steps in a fixed order.
func (w *world) underWay() (steps []Step) {
	for step := range w.Busy {
		steps = append(steps, step)
	}
	slices.SortFunc(steps, func(a, b Step) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return steps
}

func (w *world) step(action Action, container string) (Step, bool) {
	steps := w.underWay()
	if i := slices.IndexFunc(steps, func(s Step) bool { return s.Task == Task{action, container} }); i >= 0 {
		return steps[i], true
	}
	return Step{}, false
}

func (w *world) fail(step Step) {
	delete(w.Busy, step)
	switch c := w.Container(step.Container); step.Action {
	case Startup, Liveness, PostStart:
		w.Condemn(c, "unwell", nil, w.now)
	case Readiness:
		c.Last().Ready = false
	case Start:
		c.Image = nil
		w.Fail(step.Task, "CreateContainerError", "no", w.now)
	case Pull:
		w.Fail(step.Task, ErrImagePull, "no such image", w.now)
	default:
		w.Fail(step.Task, "", "no", w.now)
	}
	w.pass()
}

func (w *world) succeed(step Step) {
	delete(w.Busy, step)
	delete(w.Troubles, step.Task)
	switch c := w.Container(step.Container); step.Action {
	case Attach:
		w.Attached, w.IP = true, "10.0.0.1"
	case SyncVolumes:
		w.Volumes.Ready, w.Volumes.Synced = true, w.Volumes.Wanted
	case Pull:
		c.Image = &images.Image{}
	case Start:
		attempt, note := w.NextRun(c)
		id := fmt.Sprintf("%s#%d", c.Spec.Name, attempt)
		w.runs = append(w.runs, runtime.Container{ID: id, Name: c.Spec.Name, Attempt: attempt, Note: note, Image: c.Spec.Image, ImageID: c.Spec.Image + "@digest", StartedAt: w.now})
		w.history, c.Image = append(w.history, "start "+id), nil
	case PostStart:
		c.Last().Hooked = true
	case Startup:
		c.Last().Proven = true
	case Readiness, AwaitPorts:
		c.Last().Ready = true
	case PreStop:
		c.Last().Order.Hooked = true
	case Stop:
		w.history = append(w.history, "stop "+step.Subject)
		w.exit(step.Container, 0)
	case Prune:
		w.runs, c.Runs = slices.DeleteFunc(w.runs, func(r runtime.Container) bool { return r.ID == step.Subject }), c.Runs[1:]
	case Release:
		w.Released = true
	case Remove:
		w.Removed, w.runs = true, nil
	}
	w.pass()
}

// settle lets every step succeed, except those of the given kinds, until only watching is left.
func (w *world) settle(except ...Action) {
	for {
		steps := slices.DeleteFunc(w.underWay(), func(s Step) bool {
			return slices.Contains(except, s.Action) || s.Action == Liveness || s.Action == Readiness && w.Container(s.Container).Last().Ready
		})
		if len(steps) == 0 {
			return
		}
		w.succeed(steps[0])
	}
}

// summary is like "Running ready web=running#1".
func (w *world) summary() string {
	words := []string{string(w.status.Phase)}
	if w.status.Reason != "" {
		words = append(words, w.status.Reason)
	}
	if isReady(w.status) {
		words = append(words, "ready")
	}
	for _, c := range containerStatuses(w.status) {
		state := "running"
		if c.State.Waiting != nil {
			state = c.State.Waiting.Reason
		} else if c.State.Terminated != nil {
			state = c.State.Terminated.Reason
		}
		words = append(words, fmt.Sprintf("%s=%s#%d", c.Name, state, c.RestartCount))
	}
	return strings.Join(words, " ")
}
