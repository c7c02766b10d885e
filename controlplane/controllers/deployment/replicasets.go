package deployment

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/controllers/rollback"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// The annotations by which Kubernetes' clients know a Deployment's ReplicaSets.
const (
	revisionKey = "deployment.kubernetes.io/revision"
	// formerKey lists the numbers that a revision had before it was rolled back to.
	formerKey = "deployment.kubernetes.io/revision-history"
	// desiredKey and ceilingKey hold replicas, and replicas plus maxSurge, as of the last scaling.
	desiredKey = "deployment.kubernetes.io/desired-replicas"
	ceilingKey = "deployment.kubernetes.io/max-replicas"
)

const formerNumbersKept = 100

// notInherited lists the annotations that a ReplicaSet does not take from its Deployment.
var notInherited = []string{revisionKey, formerKey, desiredKey, ceilingKey, corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo}

// number returns an annotation's value, or zero.
func number(object view.Object, key string) int64 {
	n, _ := strconv.ParseInt(object.GetAnnotations()[key], 10, 64)
	return n
}

func newReplicaSet(d *appsv1.Deployment, name, hash string) *appsv1.ReplicaSet {
	hashLabel := labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash}
	template, selector := d.Spec.Template.DeepCopy(), d.Spec.Selector.DeepCopy()
	template.Labels = labels.Merge(template.Labels, hashLabel)
	selector.MatchLabels = labels.Merge(selector.MatchLabels, hashLabel)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: name, Labels: maps.Clone(template.Labels),
			OwnerReferences: []metav1.OwnerReference{ownership.Reference(d)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: selector, Template: *template},
	}
}

// revision returns the number that the latest ReplicaSet has or is about to get.
func (r *rollout) revision() int64 {
	next := int64(1)
	if len(r.old) > 0 {
		next = number(r.old[len(r.old)-1], revisionKey) + 1
	}
	return max(next, number(r.latest, revisionKey))
}

// begins reports whether the latest ReplicaSet has yet to get its number.
func (r *rollout) begins() bool { return number(r.latest, revisionKey) != r.revision() }

// writeSets stores the sizes that the pass has decided, and the latest revision.
func (r *rollout) writeSets() {
	if m := r.latest; m.stored || m.wanted {
		r.writeSet(m, r.latestAnnotations(), r.d.Spec.MinReadySeconds)
	}
	for _, m := range r.old {
		r.writeSet(m, r.withSettings(m), m.Spec.MinReadySeconds)
	}
}

// withSettings returns a ReplicaSet's annotations with the Deployment's present
// settings. An undo copies them back, and must not change them.
func (r *rollout) withSettings(m *member) map[string]string {
	next := labels.Merge(m.Annotations, nil)
	maps.DeleteFunc(next, func(key, _ string) bool { return annotations.IsSetting(key) })
	for key, value := range r.d.Annotations {
		if annotations.IsSetting(key) {
			next[key] = value
		}
	}
	return next
}

func (r *rollout) latestAnnotations() map[string]string {
	next := r.withSettings(r.latest)
	for key, value := range r.d.Annotations {
		if !slices.Contains(notInherited, key) && !annotations.IsNote(key) && (key != annotations.ChangeCauseKey || value != "") {
			next[key] = value
		}
	}
	if r.d.Annotations[annotations.ChangeCauseKey] != "" {
		r.notes.MadeUpCause = false
	}
	if r.begins() {
		var previous *corev1.PodTemplateSpec
		if len(r.old) > 0 {
			previous = &r.old[len(r.old)-1].Spec.Template
		}
		revision.Begin(next, &r.notes, previous, &r.d.Spec.Template, number(r.latest, revisionKey))
		if was := next[revisionKey]; was != "" {
			former := strings.Split(strings.TrimPrefix(next[formerKey]+","+was, ","), ",")
			next[formerKey] = strings.Join(former[max(0, len(former)-formerNumbersKept):], ",")
		}
		next[revisionKey] = strconv.FormatInt(r.revision(), 10)
	}
	// The pods are read only when they matter, because reading them wakes this controller for their every change.
	if whole := r.replicas > 0 && r.complete(r.counts()); rollback.Undecided(r.pass.Now, r.notes, whole) {
		rollback.NoteWhole(r.judge(), r.d, r.revision(), &r.notes, whole, view.ControlledBy[*corev1.Pod](r.pass.View, r.latest.ReplicaSet))
	}
	next[annotations.NotesKey] = r.notes.String()
	return next
}

func (r *rollout) writeSet(m *member, next map[string]string, minReadySeconds int32) {
	from := m.storedSize()
	if m.size > 0 || from > 0 || !m.stored {
		next[desiredKey], next[ceilingKey] = strconv.Itoa(r.replicas), strconv.Itoa(r.replicas+r.maxSurge)
	}
	if m.stored && m.size == from && minReadySeconds == m.Spec.MinReadySeconds && maps.Equal(next, m.Annotations) {
		return
	}
	rs := m.DeepCopy()
	rs.Annotations, rs.Spec.Replicas, rs.Spec.MinReadySeconds = next, new(int32(m.size)), minReadySeconds
	write := plan.Write{Verb: plan.Update, Object: rs}
	if !m.stored {
		write.Verb = plan.Create
		write.Failed = plan.Warning(r.d, reasonCreateError, createFailure(rs.Name, "{error}"))
	}
	if m.size != from {
		direction := "up"
		if m.size < from {
			direction = "down"
		}
		write.Done = plan.Normal(r.d, "ScalingReplicaSet", fmt.Sprintf("Scaled %s replica set %s from %d to %d", direction, rs.Name, from, m.size))
	}
	r.plan.Add(write)
}

func createFailure(name, cause string) string {
	return fmt.Sprintf("Failed to create new replica set %q: %s", name, cause)
}

// pruneHistory deletes the oldest empty ReplicaSets past the limit. It spares
// them during a rollout, which may yet be undone.
func (r *rollout) pruneHistory() {
	limit := r.d.Spec.RevisionHistoryLimit
	if limit == nil || !r.d.Spec.Paused && !r.complete(r.counts()) {
		return
	}
	kept := slices.DeleteFunc(slices.Clone(r.old), func(m *member) bool { return m.DeletionTimestamp != nil })
	for _, m := range kept[:max(0, len(kept)-int(*limit))] {
		if m.size+m.storedSize()+m.unfinished == 0 && m.obeyed() {
			r.plan.Do(plan.Delete, m.ReplicaSet)
		}
	}
}
