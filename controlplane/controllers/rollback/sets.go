package rollback

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/view"
)

// setDeadline stands in for progressDeadlineSeconds, which only a Deployment has, with its default.
const setDeadline = 10 * time.Minute

// OfSet plans the undo of a StatefulSet's or DaemonSet's rollout if that is
// failing, and reports whether it did. The pods are those of the latest revision.
func OfSet(judge podset.Judge, set view.Object, history *revision.History, pods []*corev1.Pod) bool {
	if history.Fresh || !Watching(judge, set, history.Notes) {
		return false
	}
	fault := Fault(judge, history.Notes, pods)
	if fault == "" && history.Notes.Whole.IsZero() && slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return podstate.Active(pod) && !podstate.Ready(pod) && !judge.Stranded(pod) && judge.Reached(podset.UnreadySince(pod).Add(setDeadline))
	}) {
		fault = Overdue
	}
	for _, earlier := range slices.Backward(history.Earlier) {
		if fault == "" || !annotations.NotesOf(earlier).Proven {
			continue
		}
		if template := revision.Template(earlier); template != nil {
			Undo(judge.Plan, set, Revision{history.Latest, history.Latest.Revision}, Revision{earlier, earlier.Revision}, template, fault)
			return true
		}
	}
	return false
}
