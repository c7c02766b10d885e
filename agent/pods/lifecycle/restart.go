package lifecycle

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

const (
	firstBackoff = 10 * time.Second
	maxBackoff   = 5 * time.Minute
	// steadyRun is how long a run must last for earlier crashes to be forgotten.
	steadyRun = 10 * time.Minute
)

// note is what the runtime keeps for us with each run.
type note struct {
	Boot string
	// Crashes counts the short runs that came straight before this one.
	Crashes int
}

const noteFormat = "v1 %s %d"

// parseNote takes a note that it cannot read for one from before a reboot.
func parseNote(text string) (n note) {
	if _, err := fmt.Sscanf(text, noteFormat, &n.Boot, &n.Crashes); err != nil {
		return note{}
	}
	return n
}

// NextRun returns the attempt number and the note of a container's next run.
func (s *State) NextRun(c *Container) (attempt int32, text string) {
	crashes := 0
	if last := c.Last(); last != nil {
		attempt = last.Attempt + 1
		if !s.afresh(c) {
			crashes = last.crashesBefore() + 1
		}
	}
	return attempt, fmt.Sprintf(noteFormat, s.Boot, crashes)
}

// afresh reports whether the last run says nothing about the next.
func (s *State) afresh(c *Container) bool {
	return !s.ranThisBoot(c) || c.outdated()
}

func (r *Run) crashesBefore() int {
	if !r.StartedAt.IsZero() && r.Exit.FinishedAt.Sub(r.StartedAt) >= steadyRun {
		return 0
	}
	return r.note.Crashes
}

// backoff is how long a container rests after its last run: not at all, then 10 s, 20 s, ... 5 min.
func (s *State) backoff(c *Container) time.Duration {
	if s.afresh(c) || c.Last().crashesBefore() == 0 {
		return 0
	}
	return doubled(firstBackoff, c.Last().crashesBefore()-1, maxBackoff)
}

func (s *State) restsUntil(c *Container) time.Time {
	if rest := s.backoff(c); rest > 0 {
		return c.Last().ended.Add(rest)
	}
	return time.Time{}
}

func doubled(first time.Duration, times int, limit time.Duration) time.Duration {
	return min(first<<min(times, 20), limit)
}

// wantsRun reports whether the container lacks a run that its policy calls for.
func (s *State) wantsRun(c *Container) bool {
	last, policy := c.Last(), s.Pod.Spec.RestartPolicy
	switch {
	case last == nil:
		return true
	case last.Exit == nil, c.Role == Ephemeral:
		return false
	case c.Role == Sidecar, last.Order != nil && last.Order.Restart:
		return true
	case last.Exit.Code != 0:
		return policy != corev1.RestartPolicyNever
	case c.Role == Init:
		return !s.ranThisBoot(c) // what it set up may have gone with the sandbox
	}
	return policy == corev1.RestartPolicyAlways
}

// gate returns the index of the init container that the pod waits for, or
// len(s.Containers) once it is initialized. A container that has begun proves
// that all before it were passed, even if a sidecar has crashed since.
func (s *State) gate() int {
	gate := len(s.Containers)
	for i, c := range s.Containers {
		if c.Role == Ephemeral {
			break
		}
		if s.ranThisBoot(c) || s.active(c) {
			gate = len(s.Containers)
		}
		passed := c.Role == Main || c.Role == Sidecar && c.started() || c.Role == Init && c.succeeded() && s.ranThisBoot(c)
		if !passed {
			gate = min(gate, i)
		}
	}
	return gate
}

// due reports whether the container at index i is to get a run, back-off aside.
func (s *State) due(i, gate int) bool {
	c := s.Containers[i]
	inTurn := c.Role == Ephemeral || i == gate || i < gate && c.Role != Init
	return s.end == nil && !s.Halting && inTurn && s.wantsRun(c)
}

// over reports whether the pod's work is done, or can never be.
func (s *State) over() bool {
	done := true
	for _, c := range s.Containers {
		spent := !s.active(c) && !s.wantsRun(c)
		if c.Role == Init && spent && !c.succeeded() {
			return true
		}
		done = done && (c.Role != Main || spent)
	}
	return done
}
