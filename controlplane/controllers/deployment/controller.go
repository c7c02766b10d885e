// Package deployment moves a Deployment's replicas between its ReplicaSets, one
// for each revision. A rolling update never asks for more pods than replicas
// plus maxSurge, nor gives up an available one below replicas less maxUnavailable.
package deployment

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/canary"
	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/controllers/soak"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Controller plans for Deployments.
func Controller() plan.Controller { return soak.Controller("deployment-controller", planDeployment) }

// rollout is one pass over a Deployment.
type rollout struct {
	pass plan.Pass
	plan plan.Plan
	d    *appsv1.Deployment

	replicas, maxSurge, maxUnavailable int
	collisions                         *int32
	// latest has the Deployment's template; old holds the others, oldest revision first.
	latest *member
	old    []*member
	// notes is the latest revision's, as the pass will store them.
	notes annotations.Notes
	// hold is what the canary allows, or nil.
	hold *canary.Hold
}

// member is a ReplicaSet of the Deployment, and the size that the pass gives it.
type member struct {
	*appsv1.ReplicaSet
	// One that is not stored is created only if it is wanted.
	stored, wanted bool
	size           int
	// From the pods, once counted: those that are not finished, those of them
	// that are neither deleted nor stranded, and those that are available.
	unfinished, live, available int
	// usable is available, but zero while a new revision has yet to prove itself.
	usable int
}

func (m *member) storedSize() int { return int(ptr.Deref(m.Spec.Replicas, 1)) }

// obeyed reports whether the ReplicaSet's controller has acted on its stored size.
func (m *member) obeyed() bool { return m.Status.ObservedGeneration >= m.Generation }

func planDeployment(pass plan.Pass, d *appsv1.Deployment) plan.Plan {
	sets, claims := ownership.Claim[*appsv1.ReplicaSet](pass.View, d, d.Spec.Selector)
	if len(claims) > 0 {
		return plan.Plan{Writes: claims}
	}
	r := newRollout(pass, d, sets)
	if d.DeletionTimestamp == nil && r.rolledBack() {
		return r.plan
	}
	if d.DeletionTimestamp == nil && r.decideSizes() {
		r.writeSets()
		r.pruneHistory()
	}
	if r.hold != nil && r.hold.Pause {
		paused := d.DeepCopy()
		paused.Spec.Paused = true
		r.plan.Do(plan.Update, paused)
	} else {
		r.report()
	}
	return r.plan
}

func newRollout(pass plan.Pass, d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *rollout {
	r := &rollout{pass: pass, d: d, replicas: int(ptr.Deref(d.Spec.Replicas, 1)), collisions: d.Status.CollisionCount}
	if bounds := d.Spec.Strategy.RollingUpdate; bounds != nil && !r.recreates() {
		r.maxSurge = podset.Share(bounds.MaxSurge, r.replicas, true)
		r.maxUnavailable = podset.Share(bounds.MaxUnavailable, r.replicas, false)
		if r.maxSurge == 0 {
			r.maxUnavailable = max(r.maxUnavailable, 1) // or rounding would leave no way forward
		}
		r.maxUnavailable = min(r.maxUnavailable, r.replicas)
	}
	slices.SortStableFunc(sets, func(a, b *appsv1.ReplicaSet) int {
		return cmp.Or(cmp.Compare(number(a, revisionKey), number(b, revisionKey)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	for _, rs := range slices.Backward(sets) {
		m := &member{ReplicaSet: rs, stored: true}
		m.size = m.storedSize()
		if r.latest == nil && equality.Semantic.DeepEqual(revision.WithoutHash(rs.Spec.Template), revision.WithoutHash(d.Spec.Template)) {
			r.latest = m
		} else {
			r.old = append(r.old, m)
		}
	}
	slices.Reverse(r.old)
	if r.latest == nil {
		name, hash := revision.Name(d.Name, &d.Spec.Template, r.collisions)
		for view.Get[*appsv1.ReplicaSet](pass.View, d.Namespace, name) != nil {
			r.collisions = new(ptr.Deref(r.collisions, 0) + 1)
			name, hash = revision.Name(d.Name, &d.Spec.Template, r.collisions)
		}
		r.latest = &member{ReplicaSet: newReplicaSet(d, name, hash)}
	}
	if r.notes = annotations.NotesOf(r.latest); r.begins() {
		r.notes.Progress = annotations.Progress{}
	}
	r.notes.Paused = r.notes.Paused && d.Spec.Paused
	return r
}

func (r *rollout) recreates() bool {
	return r.d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// members returns every ReplicaSet, the latest last.
func (r *rollout) members() []*member { return append(slices.Clone(r.old), r.latest) }

// countPods looks at the pods themselves, since a ReplicaSet's status lags. With
// no old pods left it skips the latest set, whose pods then wake nothing here.
func (r *rollout) countPods() {
	for _, m := range r.old {
		r.count(m)
	}
	if !r.latest.stored || !slices.ContainsFunc(r.old, func(m *member) bool { return m.size+m.live > 0 }) {
		return
	}
	pods := r.count(r.latest)
	// A canary's first step included the wait, which a new server would otherwise take for a break in service.
	if r.notes.Step == 0 && !soak.Passed(r.judge(), r.d, r.revision(), pods) {
		r.latest.usable = 0
	}
}

func (r *rollout) count(m *member) []*corev1.Pod {
	judge := podset.Judge{Pass: r.pass, Plan: &r.plan, MinReadySeconds: m.Spec.MinReadySeconds}
	if m == r.latest {
		judge.MinReadySeconds = r.d.Spec.MinReadySeconds
	}
	pods := view.ControlledBy[*corev1.Pod](r.pass.View, m.ReplicaSet)
	for _, pod := range pods {
		if podstate.Finished(pod) {
			continue
		}
		m.unfinished++
		if pod.DeletionTimestamp != nil || judge.Stranded(pod) {
			continue
		}
		m.live++
		if judge.Available(pod) {
			m.available++
		}
	}
	m.available = min(m.available, m.size) // the rest are about to be deleted
	m.usable = m.available
	return pods
}
