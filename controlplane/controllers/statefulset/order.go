package statefulset

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/canary"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/soak"
)

// patience is how long an outdated pod may hold up an update by being unready.
const patience = time.Minute

// converge fills the wanted ordinals upwards, then removes the others downwards,
// then updates downwards. Under OrderedReady each pod waits for the one before.
func (r *roster) converge() {
	ordinals := slices.Sorted(maps.Keys(r.pods))
	r.applyRetention(ordinals)
	if r.fill() && r.trim(ordinals) && r.rolls() {
		r.roll()
	}
}

func (r *roster) ordered() bool {
	return r.set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
}

func (r *roster) rolls() bool {
	return r.set.Spec.UpdateStrategy.Type != appsv1.OnDeleteStatefulSetStrategyType
}

func (r *roster) bounds() appsv1.RollingUpdateStatefulSetStrategy {
	return ptr.Deref(r.set.Spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
}

// partition returns the lowest ordinal that gets the update.
func (r *roster) partition() int {
	partition := r.first + int(ptr.Deref(r.bounds().Partition, 0))
	if r.hold != nil {
		return max(partition, r.end-r.hold.Count)
	}
	return partition
}

// advanceCanary holds nothing back for a revision that has never worked, which the update may be fixing.
func (r *roster) advanceCanary(notes *annotations.Notes, updated []*corev1.Pod) {
	if r.current == r.update || annotations.Canary(r.set) == nil || !r.currentWorks() {
		notes.Waiting = false
		return
	}
	// The first step included the wait, which a new server would otherwise take for a break in service.
	proven := notes.Step > 0 || soak.Passed(r.Judge, r.set, r.update.Revision, updated)
	r.hold = canary.Trial{Judge: r.Judge, Workload: r.set, Notes: notes, Replicas: r.end - r.first, Serves: func(count int) bool {
		for ordinal := r.end - count; ordinal < r.end; ordinal++ {
			if !r.available(ordinal) || revisionOf(r.pods[ordinal]) != r.update.Name {
				return false
			}
		}
		return proven
	}}.Advance()
}

func (r *roster) currentWorks() bool {
	for _, pod := range r.pods {
		if revisionOf(pod) == r.current.Name && podstate.Ready(pod) {
			return true
		}
	}
	return annotations.NotesOf(r.current).Proven
}

func (r *roster) available(ordinal int) bool {
	return r.pods[ordinal] != nil && r.Available(r.pods[ordinal])
}

// fill reports whether the later stages may go ahead.
func (r *roster) fill() bool {
	var missing []int
	blocked := false
	for ordinal := r.first; ordinal < r.end && !blocked; ordinal++ {
		switch pod := r.pods[ordinal]; {
		case pod == nil:
			missing = append(missing, ordinal)
		case r.Spent(pod):
			r.recreateFinished(pod)
		case r.stuck(ordinal):
			r.deletePod(pod)
		case podstate.Active(pod):
			r.repair(ordinal)
		}
		blocked = r.ordered() && !r.available(ordinal) || len(missing) > podset.Batch(r.Pass)
	}
	r.createPods(missing[:min(len(missing), podset.Batch(r.Pass))])
	return !blocked
}

// stuck reports whether a pod is unready on a revision that is no longer wanted,
// so that waiting for it could take for ever. One on the current revision has
// worked before, and keeps its place in the order unless it is past hope.
func (r *roster) stuck(ordinal int) bool {
	pod := r.pods[ordinal]
	if !r.rolls() || !podstate.Active(pod) || podstate.Ready(pod) || revisionOf(pod) == r.update.Name || r.Stranded(pod) {
		return false
	}
	if revisionOf(pod) != r.current.Name {
		return true
	}
	if !r.ordered() || ordinal < r.partition() {
		return false
	}
	if podset.CrashLooping(pod) || r.Reached(podset.UnreadySince(pod).Add(patience)) {
		return true
	}
	for other, above := range r.pods {
		if other > ordinal && r.wanted(other) && (revisionOf(above) != r.update.Name || !r.Available(above)) {
			return false
		}
	}
	return true
}

// trim reports whether the update may go ahead.
func (r *roster) trim(ordinals []int) bool {
	budget := podset.Batch(r.Pass)
	for _, ordinal := range slices.Backward(ordinals) {
		if r.wanted(ordinal) {
			continue
		}
		if pod := r.pods[ordinal]; pod.DeletionTimestamp == nil {
			r.deletePod(pod)
			budget--
		}
		if r.ordered() || budget == 0 {
			return false
		}
	}
	return true
}

func (r *roster) roll() {
	var updated []*corev1.Pod
	outdated := false
	for ordinal := r.partition(); ordinal < r.end; ordinal++ {
		if pod := r.pods[ordinal]; pod != nil && revisionOf(pod) == r.update.Name {
			updated = append(updated, pod)
		} else if pod != nil {
			outdated = true
		}
	}
	if !outdated {
		return
	}
	proven := soak.Passed(r.Judge, r.set, r.update.Revision, updated)
	// With no maxUnavailable, a pod waits only for those above it, as in Kubernetes.
	limit := r.bounds().MaxUnavailable
	allowed, down, downAbove := max(1, podset.Share(limit, r.end-r.first, false)), 0, 0
	serves := func(ordinal int) bool {
		return r.available(ordinal) && (proven || ordinal < r.partition() || revisionOf(r.pods[ordinal]) != r.update.Name)
	}
	for ordinal := r.first; limit != nil && ordinal < r.end; ordinal++ {
		if !serves(ordinal) {
			down++
		}
	}
	for ordinal := r.end - 1; ordinal >= r.partition() && downAbove < allowed; ordinal-- {
		pod := r.pods[ordinal]
		replace := pod != nil && podstate.Active(pod) && revisionOf(pod) != r.update.Name && !r.stuck(ordinal) && !r.Stranded(pod)
		if replace && serves(ordinal) {
			if down++; limit != nil && down > allowed {
				return
			}
		}
		if replace {
			r.deletePod(pod)
		}
		if replace || !serves(ordinal) {
			downAbove++
		}
	}
}
