package deployment

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/canary"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/controllers/rollback"
	"coracle/controlplane/view"
)

func (r *rollout) judge() podset.Judge {
	return podset.Judge{Pass: r.pass, Plan: &r.plan, MinReadySeconds: r.d.Spec.MinReadySeconds}
}

// rolledBack plans an undo if the rollout is failing. One that the user has paused is in their hands.
func (r *rollout) rolledBack() bool {
	if r.begins() || r.d.Spec.Paused && !r.notes.Paused || !rollback.Watching(r.judge(), r.d, r.notes) {
		return false
	}
	fault := rollback.Fault(r.judge(), r.notes, view.ControlledBy[*corev1.Pod](r.pass.View, r.latest.ReplicaSet))
	if i := indexOf(r.d.Status.Conditions, appsv1.DeploymentProgressing); fault == "" && i >= 0 {
		if last := r.d.Status.Conditions[i]; last.Reason == reasonTimedOut && strings.Contains(last.Message, strconv.Quote(r.latest.Name)) {
			fault = rollback.Overdue
		}
	}
	for _, m := range slices.Backward(r.old) {
		if fault != "" && annotations.NotesOf(m).Proven {
			resumed := r.d.DeepCopy()
			resumed.Spec.Paused = false
			rollback.Undo(&r.plan, resumed, rollback.Revision{Object: r.latest.ReplicaSet, Number: r.revision()},
				rollback.Revision{Object: m.ReplicaSet, Number: number(m, revisionKey)}, revision.WithoutHash(m.Spec.Template), fault)
			return true
		}
	}
	return false
}

func (r *rollout) oldSize() int {
	size := 0
	for _, m := range r.old {
		size += m.size
	}
	return size
}

// advanceCanary returns what the canary's steps allow, or nil if they hold nothing back.
func (r *rollout) advanceCanary() *canary.Hold {
	if r.oldSize() == 0 || r.recreates() {
		r.notes.Waiting = false
		return nil
	}
	return canary.Trial{
		Judge: r.judge(), Workload: r.d, Notes: &r.notes, Replicas: r.replicas,
		Paused: r.d.Spec.Paused,
		Serves: func(count int) bool { return r.latest.usable >= count && r.oldSize() <= r.replicas-count },
	}.Advance()
}

// scaleCanary follows spec.replicas and keeps the canary's share.
func (r *rollout) scaleCanary(active []*member) {
	r.latest.size = r.hold.Count
	oldSize := min(r.replicas+r.maxSurge-r.hold.Count, r.replicas-min(r.latest.usable, r.hold.Count))
	r.shrinkOld(r.oldSize() - oldSize)
	slices.MaxFunc(r.old, func(a, b *member) int { return a.available - b.available }).size += oldSize - r.oldSize()
	r.keepAvailable(active)
}
