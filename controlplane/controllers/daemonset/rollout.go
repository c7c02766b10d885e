package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/soak"
)

// staff gives empty posts a pod, and takes the rollout a step further.
func (f *fleet) staff(posts []*post) {
	counted := slices.DeleteFunc(slices.Clone(posts), func(at *post) bool { return !at.counts() })
	bounds := ptr.Deref(f.set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
	rolls := f.set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType
	surge := podset.Share(bounds.MaxSurge, len(counted), true)
	for _, at := range posts {
		// Unless it surges, a daemon may count on being alone on its node.
		if at.mayStart && at.updated == nil && at.outdated == nil && (!at.leaving || rolls && surge > 0 && !at.failed) {
			f.create = append(f.create, at.node)
		}
	}
	if !slices.ContainsFunc(counted, func(at *post) bool { return at.outdated != nil }) {
		return
	}
	var updated []*corev1.Pod
	for _, at := range counted {
		if at.updated != nil {
			updated = append(updated, at.updated)
		}
	}
	proven := soak.Passed(f.Judge, f.set, f.latest.Revision, updated)
	done := func(at *post) bool { return proven && at.updated != nil && f.Available(at.updated) }
	for _, at := range counted {
		if at.outdated != nil && at.updated != nil && (done(at) || !podstate.Ready(at.outdated)) {
			f.remove = append(f.remove, at.outdated)
		}
	}
	switch {
	case !rolls:
	case surge > 0:
		f.advance(counted, surge, func(at *post) bool { return at.updated != nil && (at.outdated != nil || !done(at)) },
			func(at *post) { f.create = append(f.create, at.node) })
	default:
		f.advance(counted, max(1, podset.Share(bounds.MaxUnavailable, len(counted), true)),
			func(at *post) bool { return !done(at) && (at.outdated == nil || !f.Available(at.outdated)) },
			func(at *post) { f.remove = append(f.remove, at.outdated) })
	}
}

// advance begins the update of as many posts as the limit leaves room for beside
// those that are busy. A post whose pod is unavailable has nothing to lose, and needs no room.
func (f *fleet) advance(posts []*post, limit int, busy func(*post) bool, begin func(*post)) {
	for _, at := range posts {
		if busy(at) {
			limit--
		}
	}
	// The newest go first: those of an abandoned rollout may be available only between crashes.
	posts = slices.DeleteFunc(slices.Clone(posts), func(at *post) bool { return at.outdated == nil || at.updated != nil })
	slices.SortStableFunc(posts, func(a, b *post) int { return b.outdated.CreationTimestamp.Compare(a.outdated.CreationTimestamp.Time) })
	for _, at := range posts {
		switch {
		case !f.Available(at.outdated):
			begin(at)
		case limit > 0:
			begin(at)
			limit--
		}
	}
}
