package deployment

import (
	"cmp"
	"math"
	"slices"

	"coracle/controlplane/annotations"
)

// decideSizes takes one step towards the Deployment's spec, unless it must wait.
func (r *rollout) decideSizes() (decided bool) {
	r.countPods()
	active := slices.DeleteFunc(r.members(), func(m *member) bool { return m.size == 0 })
	rescaled := slices.ContainsFunc(active, func(m *member) bool {
		_, noted := m.Annotations[desiredKey]
		return noted && number(m, desiredKey) != int64(r.replicas)
	})
	scaling := r.d.Spec.Paused || rescaled && !r.recreates()
	// Places that were just taken from one set are not free until its pods are deleted.
	if scaling && slices.ContainsFunc(r.members(), func(m *member) bool { return !m.obeyed() }) {
		return false
	}
	r.hold = r.advanceCanary()
	switch {
	case scaling:
		r.scaleOnly(active, rescaled)
	case r.recreates():
		r.recreate()
	default:
		r.rollOn()
	}
	return true
}

func (r *rollout) recreate() {
	for _, m := range r.old {
		m.size = 0
	}
	if r.aloneNow(r.latest) {
		r.latest.size, r.latest.wanted = r.replicas, true
	}
}

// aloneNow reports whether no other ReplicaSet has a pod, or could be making one.
func (r *rollout) aloneNow(only *member) bool {
	return !slices.ContainsFunc(r.members(), func(m *member) bool {
		return m != only && (m.storedSize() > 0 || m.unfinished > 0 || !m.obeyed())
	})
}

func (r *rollout) rollOn() {
	r.latest.wanted = true
	room, oldSize, obeyed := r.replicas+r.maxSurge-r.latest.size, r.oldSize(), true
	// A canary never takes back what the rollout has already done.
	goal := r.replicas
	if r.hold != nil {
		goal = min(goal, max(r.hold.Count, r.latest.size, r.replicas-oldSize))
	}
	for _, m := range r.old {
		room -= max(m.size, m.live)
		obeyed = obeyed && m.obeyed()
	}
	if obeyed {
		r.latest.size += max(room, 0)
	}
	r.latest.size = min(r.latest.size, goal)

	// With 10 replicas and maxUnavailable 2, 8 must stay available. If 3 new pods
	// are, the old sets must keep 5 places. Those of unavailable pods go first, so
	// an available pod goes only when all that remain are available.
	r.shrinkOld(oldSize - max(r.replicas-r.maxUnavailable-r.latest.usable, r.replicas-goal))
}

// shrinkOld takes places from the old sets, those of unavailable pods first. Then
// go the revisions that never proved themselves, newest first, whose pods may be
// available only between crashes; and then the others, oldest first.
func (r *rollout) shrinkOld(spare int) {
	if spare <= 0 {
		return
	}
	var old []*member
	for _, m := range r.old {
		if annotations.NotesOf(m).Proven {
			old = append(old, m)
		} else {
			old = slices.Insert(old, 0, m)
		}
	}
	shrink := func(m *member, floor int) {
		cut := min(spare, m.size-floor)
		m.size -= cut
		spare -= cut
	}
	for _, m := range old {
		shrink(m, m.available)
	}
	for _, m := range old {
		shrink(m, 0)
	}
}

// scaleOnly follows spec.replicas without taking the rollout further.
func (r *rollout) scaleOnly(active []*member, rescaled bool) {
	switch {
	case len(active) == 1:
		active[0].size = r.replicas
	case len(active) == 0:
		stored := slices.DeleteFunc(r.members(), func(m *member) bool { return !m.stored })
		if n := len(stored); n > 0 && (!r.recreates() || r.aloneNow(stored[n-1])) {
			stored[n-1].size = r.replicas
		}
	case rescaled && r.hold != nil && r.latest.size > 0:
		r.scaleCanary(active)
	case r.latest.usable >= r.replicas && r.hold == nil:
		for _, m := range r.old {
			m.size = 0
		}
		r.latest.size = r.replicas
	case rescaled:
		r.scaleInProportion(active)
		r.keepAvailable(active)
	}
}

// scaleInProportion shares the places out as they were shared before. Sets of 8
// and 5, under a ceiling that goes from 13 to 18, become 11 and 7.
func (r *rollout) scaleInProportion(active []*member) {
	ceiling, total := r.replicas+r.maxSurge, 0
	for _, m := range active {
		total += m.size
	}
	if ceiling > total {
		slices.Reverse(active) // among equals the newest grows, and the oldest shrinks
	}
	slices.SortStableFunc(active, func(a, b *member) int { return cmp.Compare(b.size, a.size) })
	left := ceiling - total
	resize := func(m *member, by int) {
		by = min(max(by, min(left, 0)), max(left, 0))
		size := min(max(m.size+by, 0), r.replicas)
		left -= size - m.size
		m.size = size
	}
	for _, m := range active {
		// Each set notes its own last ceiling, so a half-applied scaling resumes.
		before := cmp.Or(number(m, ceilingKey), int64(total))
		resize(m, int(math.Round(float64(m.size)*float64(ceiling)/float64(before)))-m.size)
	}
	for _, m := range active {
		resize(m, left)
	}
}

// keepAvailable hands places from unavailable pods back to available ones, where
// a proportional cut would go below the bound.
func (r *rollout) keepAvailable(active []*member) {
	short := r.replicas - r.maxUnavailable
	for _, m := range active {
		short -= min(m.size, m.available)
	}
	for _, to := range active {
		for _, from := range active {
			if moved := min(short, min(to.available, r.replicas)-to.size, from.size-from.available); moved > 0 {
				to.size, from.size, short = to.size+moved, from.size-moved, short-moved
			}
		}
	}
}
