// Package rollback undoes a failing rollout for coracle/rollback. It goes back
// once: a template that it has restored is never rolled back from.
package rollback

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/soak"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// probation is how long a finished rollout's crashes still count against it.
// Rollouts here often end before a slow crash has happened twice.
const probation = time.Minute

// Overdue is the fault of a rollout that has stopped making progress.
const Overdue = "it exceeded its progress deadline"

// NoteWhole records when a revision is wholly available, which makes it one to go back to.
// A lone pod is whole before it has had time to crash, so that is taken back if all the pods restart
// soon after, unless there is no earlier revision to prefer.
func NoteWhole(judge podset.Judge, workload view.Object, revision int64, notes *annotations.Notes, whole bool, pods []*corev1.Pod) {
	if !Undecided(judge.Pass.Now, *notes, whole) {
		return
	}
	steady := func(pod *corev1.Pod) bool { return podset.Restarts(pod) == 0 }
	switch shaky := revision > 1 && len(pods) > 0 && !slices.ContainsFunc(pods, steady) && !soak.Passed(judge, workload, revision, pods); {
	case notes.Whole.IsZero() && !shaky:
		notes.Whole, notes.Proven = judge.Pass.Now.Truncate(time.Second), true
	case !notes.Whole.IsZero() && shaky:
		notes.Whole, notes.Proven = time.Time{}, false
	}
}

// Undecided reports whether NoteWhole has anything to decide.
func Undecided(now time.Time, notes annotations.Notes, whole bool) bool {
	return notes.Whole.IsZero() && whole || now.Before(notes.Whole.Add(soak.Period+time.Second)) // Whole is rounded down
}

// Watching reports whether a fault of the workload's latest revision would be undone.
func Watching(judge podset.Judge, workload view.Object, notes annotations.Notes) bool {
	_, restored := annotations.Undone(workload)
	return annotations.RollsBack(workload) && !restored && (notes.Whole.IsZero() || !judge.Reached(notes.Whole.Add(probation)))
}

// Fault says what is wrong with a revision's pods, or returns "". A silent node is not their fault.
func Fault(judge podset.Judge, notes annotations.Notes, pods []*corev1.Pod) string {
	for _, pod := range pods {
		switch ready := podstate.Condition(pod, corev1.PodReady); {
		case !podstate.Active(pod) || podstate.Ready(pod) || judge.Stranded(pod) || ready != nil && ready.Reason == "NodeNotReady":
		case podset.CrashLooping(pod):
			return "pod " + pod.Name + " keeps crashing"
		case notes.Waiting && turnedUnready(judge.Pass.View, pod, notes.Since):
			return "canary pod " + pod.Name + " turned unready"
		}
	}
	return ""
}

// turnedUnready reports whether an unready pod has lapsed since then, on a node that has not.
func turnedUnready(r *view.Reader, pod *corev1.Pod, since time.Time) bool {
	node, lapse := view.Get[*corev1.Node](r, "", pod.Spec.NodeName), podset.UnreadySince(pod)
	return pod.Status.Phase == corev1.PodRunning && pod.CreationTimestamp.Time.Before(since) && !lapse.Before(since.Truncate(time.Second)) &&
		node != nil && podstate.NodeReady(node) && podstate.NodeCondition(node).LastTransitionTime.Time.Before(since)
}

// Revision is a ReplicaSet or a ControllerRevision.
type Revision struct {
	view.Object
	Number int64
}

// Undo plans the return from one revision to another, whose template is given.
func Undo(p *plan.Plan, workload view.Object, from, to Revision, template *corev1.PodTemplateSpec, fault string) {
	if notes := annotations.NotesOf(from); notes.Proven {
		notes.Proven = false
		failed := clone(from.Object)
		annotations.Set(failed, annotations.NotesKey, notes.String())
		p.Do(plan.Update, failed)
	}
	restored := clone(workload)
	template.DeepCopyInto(annotations.TemplateOf(restored))
	annotations.MarkRolledBack(restored)
	// The failed revision's cause would pass to whatever came next.
	delete(restored.GetAnnotations(), annotations.ChangeCauseKey)
	p.Add(plan.Write{Verb: plan.Update, Object: restored,
		Done: plan.Warning(workload, "RolledBack", fmt.Sprintf("Rolled back from revision %d to revision %d: %s", from.Number, to.Number, fault))})
}

func clone(object view.Object) view.Object {
	return object.(runtime.Object).DeepCopyObject().(view.Object)
}
