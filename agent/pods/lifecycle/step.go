package lifecycle

import "time"

// Action is a kind of step.
type Action string

// The actions. Each is safe to repeat.
const (
	Attach       Action = "attach"
	SyncVolumes  Action = "sync volumes"
	WatchVolumes Action = "watch volumes"
	Pull         Action = "pull"
	Start        Action = "start"
	PostStart    Action = "postStart"
	Startup      Action = "startup probe"
	Liveness     Action = "liveness probe"
	Readiness    Action = "readiness probe"
	AwaitPorts   Action = "await ports"
	PreStop      Action = "preStop"
	Stop         Action = "stop"
	Prune        Action = "prune"
	Release      Action = "release"
	Remove       Action = "remove"
)

// Interruptible reports whether a step is cut short once plans no longer hold it.
// It stays busy until it has returned.
func (a Action) Interruptible() bool {
	return a != Start && a != Prune && a != Release && a != Remove
}

// Task is an action on a container or, with no name, on the pod.
type Task struct {
	Action    Action
	Container string
}

// Step is a task with its particulars. Equal steps are the same work.
type Step struct {
	Task
	// Subject is a run's ID or, for Pull, the image.
	Subject string
	// KillAt is when Stop loses patience.
	KillAt time.Time
}

// Trouble is a task's failure.
type Trouble struct {
	// Reason is one that a container's status can show, or empty.
	Reason, Message string
	At, RetryAt     time.Time
	Count           int
}

// The reasons for which an image cannot be had.
const (
	ErrImagePull      = "ErrImagePull"
	ErrImageNeverPull = "ErrImageNeverPull"
	InvalidImageName  = "InvalidImageName"
)

const (
	firstRetry = 250 * time.Millisecond
	maxRetry   = 30 * time.Second
	// pullErrorShown is how long ErrImagePull shows before ImagePullBackOff does.
	pullErrorShown = 3 * time.Second
)

// Fail records that a task has failed, and when to try it again.
func (s *State) Fail(task Task, reason, message string, now time.Time) {
	count := s.Troubles[task].Count
	wait := doubled(firstRetry, count, maxRetry)
	if task.Action == Pull {
		wait = doubled(firstBackoff, count, maxBackoff)
	}
	s.Troubles[task] = Trouble{Reason: reason, Message: message, At: now, RetryAt: now.Add(wait), Count: count + 1}
}

// Retry ends the wait of the failed tasks of one kind, whose cause may have gone.
func (s *State) Retry(action Action) {
	for task, trouble := range s.Troubles {
		if task.Action == action {
			trouble.RetryAt = time.Time{}
			s.Troubles[task] = trouble
		}
	}
}
