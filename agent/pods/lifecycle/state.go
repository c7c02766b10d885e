// Package lifecycle decides what to do for a pod, and what to say about it,
// from what is wanted, what is known and the time. It does no I/O.
//
// Nothing here needs a file of its own. Restart counts and back-off travel with
// the runtime's record of each run, and the rest is recalled from the pod's
// stored status, so that starting, adopting and rebooting are one path.
package lifecycle

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/agent/images"
	"coracle/agent/runtime"
)

// State is all that is known of one pod. Its owner records what steps achieve.
type State struct {
	Pod *corev1.Pod
	// Absent says that the pod is no longer assigned to the node.
	Absent bool
	// Halting says that the machine is shutting down: containers stop and none starts, but the pod does not end.
	Halting bool
	// Boot differs after each reboot, which ends every pod's sandbox.
	Boot       string
	StartTime  time.Time
	HostIP, IP string
	Attached   bool
	Volumes    Volumes
	// Containers are in starting order.
	Containers []*Container
	// Troubles holds the last failure of each task that has not succeeded since.
	Troubles map[Task]Trouble
	// Busy holds the steps that are under way.
	Busy map[Step]bool
	// Failure, once set, ends the pod whatever its restart policy.
	Failure *Failure
	// Released says that only logs are left, and Removed that nothing is.
	Released, Removed bool

	end *allowance
}

// Volumes is the progress of a pod's volumes.
type Volumes struct {
	// Wanted counts changes to the sources, and Synced is the count that the files show.
	Wanted, Synced int
	Ready          bool
	Refresh        time.Time
	// Limited says that their size needs watching.
	Limited bool
}

// Failure is why the node failed a pod.
type Failure struct {
	Reason, Message string
	// Rejected says that the pod never began.
	Rejected bool
}

// Role is the part that a container plays in its pod.
type Role int

// The roles.
const (
	Init Role = iota
	Sidecar
	Main
	Ephemeral
)

// Container is one of a pod's containers.
type Container struct {
	Spec *corev1.Container
	Role Role
	// Target is the container whose processes an ephemeral one sees.
	Target string
	// Runs has the oldest first.
	Runs []*Run
	// Image is what the next run will use. Each run looks for it afresh.
	Image *images.Image
}

// Run is one run of a container.
type Run struct {
	runtime.Container
	// Hooked says that postStart is over, and Proven that the startup probe has passed.
	Hooked, Proven, Ready bool
	// Message is the termination message.
	Message string
	// Order is set once the run is to stop.
	Order *Order

	note note
	// ended is when the run ended, by a clock that cannot be set back.
	ended time.Time
}

// New returns the state of a pod, given the runs that the node has for it.
func New(pod *corev1.Pod, boot string, runs []runtime.Container, now time.Time) *State {
	s := &State{Boot: boot, StartTime: now, Troubles: map[Task]Trouble{}, Busy: map[Step]bool{}, Volumes: Volumes{Wanted: 1}}
	s.Want(pod)
	s.Observe(runs, now)
	s.recall(now)
	return s
}

// Want takes in a new version of the pod.
func (s *State) Want(pod *corev1.Pod) {
	s.Pod = pod
	for i := range pod.Spec.InitContainers {
		spec, role := &pod.Spec.InitContainers[i], Init
		if ptr.Deref(spec.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			role = Sidecar
		}
		s.want(spec, role)
	}
	for i := range pod.Spec.Containers {
		s.want(&pod.Spec.Containers[i], Main)
	}
	for _, debug := range pod.Spec.EphemeralContainers {
		s.want(ptr.To(corev1.Container(debug.EphemeralContainerCommon)), Ephemeral).Target = debug.TargetContainerName
	}
}

func (s *State) want(spec *corev1.Container, role Role) *Container {
	c := s.Container(spec.Name)
	if c == nil {
		c = &Container{Role: role}
		s.Containers = append(s.Containers, c)
	} else if c.Spec.Image != spec.Image {
		c.Image = nil
		delete(s.Troubles, Task{Pull, spec.Name})
		delete(s.Troubles, Task{Start, spec.Name})
	}
	c.Spec = spec
	return c
}

// Observe takes in the runtime's list of the pod's runs, and returns those that have newly ended.
func (s *State) Observe(runs []runtime.Container, now time.Time) (ended []*Run) {
	for _, seen := range runs {
		c := s.Container(seen.Name)
		if c == nil || s.starting(c) { // a run is not whole until its start returns
			continue
		}
		run := c.Run(seen.ID)
		if run == nil {
			if last := c.Last(); last != nil && last.Attempt >= seen.Attempt {
				continue
			}
			run = &Run{note: parseNote(seen.Note)}
			c.Runs = append(c.Runs, run)
		}
		if run.Exit == nil {
			if run.Container = seen; seen.Exit != nil {
				run.ended = now.Add(-max(now.Sub(seen.Exit.FinishedAt), 0))
				ended = append(ended, run)
			}
		}
	}
	return ended
}

// Container returns the container of that name, or nil.
func (s *State) Container(name string) *Container {
	return find(s.Containers, func(c *Container) bool { return c.Spec.Name == name })
}

// Run returns the run with that ID, or nil.
func (c *Container) Run(id string) *Run {
	return find(c.Runs, func(r *Run) bool { return r.ID == id })
}

func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// Last returns the latest run, or nil.
func (c *Container) Last() *Run {
	if len(c.Runs) == 0 {
		return nil
	}
	return c.Runs[len(c.Runs)-1]
}

func (c *Container) live() *Run {
	if run := c.Last(); run != nil && run.Exit == nil {
		return run
	}
	return nil
}

func (c *Container) succeeded() bool {
	run := c.Last()
	return run != nil && run.Exit != nil && run.Exit.Code == 0
}

// outdated reports whether the spec names another image than the last run's. Pinning a tag to its digest is no change.
func (c *Container) outdated() bool {
	return c.Spec.Image != c.Last().Image && c.Spec.Image != c.Last().ImageID
}

func (c *Container) hooked() bool {
	run := c.live()
	return run != nil && (run.Hooked || c.Spec.Lifecycle == nil || c.Spec.Lifecycle.PostStart == nil)
}

func (c *Container) started() bool {
	return c.hooked() && (c.Last().Proven || c.Spec.StartupProbe == nil)
}

func (c *Container) ready() bool { return c.started() && c.Last().Ready }

func (c *Container) longLived() bool { return c.Role == Main || c.Role == Sidecar }

// FieldPath names the container in an event.
func (c *Container) FieldPath() string {
	list := "initContainers"
	switch c.Role {
	case Main:
		list = "containers"
	case Ephemeral:
		list = "ephemeralContainers"
	}
	return "spec." + list + "{" + c.Spec.Name + "}"
}

func (s *State) starting(c *Container) bool {
	return s.Busy[Step{Task: Task{Start, c.Spec.Name}}]
}

func (s *State) active(c *Container) bool { return c.live() != nil || s.starting(c) }

func (s *State) ranThisBoot(c *Container) bool {
	return c.Last() != nil && c.Last().note.Boot == s.Boot
}

// Begun reports whether any container has run since the node last booted.
func (s *State) Begun() bool { return slices.ContainsFunc(s.Containers, s.ranThisBoot) }

// Finished reports whether the pod has stopped for good.
func (s *State) Finished() bool { return s.end != nil && !slices.ContainsFunc(s.Containers, s.active) }

// Halted reports whether the pod is ready for its machine to go down.
func (s *State) Halted() bool { return s.Halting && !slices.ContainsFunc(s.Containers, s.active) }

// Terminal reports whether a phase is final.
func Terminal(phase corev1.PodPhase) bool {
	return phase == corev1.PodSucceeded || phase == corev1.PodFailed
}
