// Package canary takes a rollout through the steps of coracle/canary. Its place
// is kept in the revision's notes, so it outlasts a restart of the server.
package canary

import (
	"fmt"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Trial is a rollout that has older pods to replace.
type Trial struct {
	podset.Judge
	Workload view.Object
	Notes    *annotations.Notes
	Replicas int
	Paused   bool
	// Serves reports whether that many replicas are new and available, in place of old ones.
	Serves func(count int) bool
}

// Hold is what the steps allow for now.
type Hold struct {
	// Count is how many replicas may be new.
	Count int
	// Pause asks for the workload to be paused.
	Pause bool
}

// Advance updates the notes past each step that is done. It returns nil once
// nothing holds the rollout back, and for an undo.
func (t Trial) Advance() *Hold {
	steps, notes := annotations.Canary(t.Workload), t.Notes
	if undone, _ := annotations.Undone(t.Workload); undone || notes.Proven {
		steps = nil
	}
	if t.Paused {
		// The step is done once the pause is stored, so a crash in between cannot skip it.
		if notes.Step < len(steps) && steps[notes.Step].Pause {
			t.finish(steps)
			notes.Paused = true
		}
		return t.whilePaused(steps)
	}
	for ; notes.Step < len(steps); t.finish(steps) {
		step, hold := steps[notes.Step], &Hold{Count: t.count(steps[:notes.Step+1])}
		switch {
		case step.Pause:
			t.Plan.Record(plan.Normal(t.Workload, "CanaryPaused", "Paused the canary; `kubectl rollout resume` goes on"))
			hold.Pause = true
			return hold
		case !t.Serves(hold.Count):
			t.setWaiting(false)
			return hold
		case step.Wait > 0:
			if t.setWaiting(true); !t.Reached(notes.Since.Add(step.Wait)) {
				return hold
			}
		}
	}
	t.setWaiting(false)
	return nil
}

// whilePaused keeps to the share that was last reached, or else is under way.
func (t Trial) whilePaused(steps []annotations.Step) *Hold {
	if done := t.Notes.Step; done > 0 && done <= len(steps) && steps[done-1].Pause {
		return &Hold{Count: t.count(steps[:done])}
	} else if done < len(steps) {
		return &Hold{Count: t.count(steps[:done+1])}
	}
	return nil
}

// count returns the last of the shares in replicas. 25% of 10 is 3.
func (t Trial) count(steps []annotations.Step) int {
	percent := 0
	for _, step := range steps {
		percent = max(percent, step.Percent)
	}
	return (t.Replicas*percent + 99) / 100
}

// setWaiting starts or stops the clock, which runs only while the canary serves.
func (t Trial) setWaiting(waiting bool) {
	if t.Notes.Waiting != waiting {
		t.Notes.Waiting, t.Notes.Since = waiting, t.Pass.Now
	}
}

func (t Trial) finish(steps []annotations.Step) {
	t.Notes.Step++
	t.Notes.Waiting, t.Notes.Since = false, t.Pass.Now
	t.Plan.Record(plan.Normal(t.Workload, "CanaryStep", fmt.Sprintf("Step %d of %d is done, with %d of %d replicas updated",
		t.Notes.Step, len(steps), t.count(steps[:t.Notes.Step]), t.Replicas)))
}
