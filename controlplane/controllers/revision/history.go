// Package revision names the versions of a pod template, and keeps those of
// StatefulSets and DaemonSets as the ControllerRevisions that `kubectl rollout` reads.
package revision

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Workload is what a history is kept for.
type Workload struct {
	Owner      view.Object
	Selector   *metav1.LabelSelector
	Template   *corev1.PodTemplateSpec
	Collisions *int32
	// HashLabel is the label that holds the hash on a revision.
	HashLabel string
}

// History is a workload's revisions.
type History struct {
	// Latest holds the workload's present template, and has the highest number.
	Latest *appsv1.ControllerRevision
	// Earlier holds the others, oldest first.
	Earlier []*appsv1.ControllerRevision
	// Collisions is the count for the workload's status.
	Collisions *int32
}

// Open claims the workload's revisions and those pods that it selects and that
// pass the test. It returns them as they will be after the writes that it adds
// to p. The history is nil while claims are under way: plan nothing else then.
func Open(p *plan.Plan, r *view.Reader, w Workload, test func(pod view.Object) bool) ([]*corev1.Pod, *History) {
	selects := ownership.Selects(w.Selector)
	pods, podClaims := ownership.Claim[*corev1.Pod](r, w.Owner, func(pod view.Object) bool { return selects(pod) && test(pod) })
	stored, claims := ownership.Claim[*appsv1.ControllerRevision](r, w.Owner, selects)
	if claims = append(claims, podClaims...); len(claims) > 0 {
		p.Add(claims...)
		return nil, nil
	}
	return pods, new(record(p, r, w, stored))
}

func record(p *plan.Plan, r *view.Reader, w Workload, stored []*appsv1.ControllerRevision) History {
	slices.SortStableFunc(stored, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
	next := int64(1)
	if len(stored) > 0 {
		next = stored[len(stored)-1].Revision + 1
	}
	patch := patchFor(w.Template)
	for i, revision := range slices.Backward(stored) {
		if !bytes.Equal(revision.Data.Raw, patch) && !equality.Semantic.DeepEqual(Template(revision), w.Template) {
			continue
		}
		if i < len(stored)-1 {
			revision = revision.DeepCopy()
			revision.Revision = next
			p.Do(plan.Update, revision.DeepCopy())
		}
		return History{revision, slices.Delete(stored, i, i+1), w.Collisions}
	}
	name, hash := Name(w.Owner.GetName(), w.Template, w.Collisions)
	for view.Get[*appsv1.ControllerRevision](r, w.Owner.GetNamespace(), name) != nil {
		w.Collisions = new(ptr.Deref(w.Collisions, 0) + 1)
		name, hash = Name(w.Owner.GetName(), w.Template, w.Collisions)
	}
	latest := &appsv1.ControllerRevision{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: w.Owner.GetNamespace(), Name: name,
			Labels:          labels.Merge(w.Template.Labels, labels.Set{w.HashLabel: hash}),
			Annotations:     maps.Clone(w.Owner.GetAnnotations()),
			OwnerReferences: []metav1.OwnerReference{ownership.Reference(w.Owner)},
		},
		Data:     runtime.RawExtension{Raw: patch},
		Revision: next,
	}
	if w.Owner.GetDeletionTimestamp() == nil {
		p.Add(plan.Write{Verb: plan.Create, Object: latest.DeepCopy(),
			Failed: plan.Warning(w.Owner, "FailedCreate", "Error creating revision: {error}")})
	}
	return History{latest, stored, w.Collisions}
}

// Prune deletes the oldest of the earlier revisions that are not in use, until limit are left.
func (h History) Prune(p *plan.Plan, limit *int32, inUse func(*appsv1.ControllerRevision) bool) {
	if limit == nil || len(h.Earlier) <= int(*limit) {
		return
	}
	idle := slices.DeleteFunc(slices.Clone(h.Earlier), func(revision *appsv1.ControllerRevision) bool {
		return revision.DeletionTimestamp != nil || inUse(revision)
	})
	for _, revision := range idle[:max(0, len(idle)-max(0, int(*limit)))] {
		p.Do(plan.Delete, revision)
	}
}

// Template returns the template that a revision holds, or nil if it holds none.
func Template(revision *appsv1.ControllerRevision) *corev1.PodTemplateSpec {
	var patch struct {
		Spec struct{ Template *corev1.PodTemplateSpec }
	}
	if json.Unmarshal(revision.Data.Raw, &patch) != nil {
		return nil
	}
	return patch.Spec.Template
}

// patchFor returns the patch that `kubectl rollout undo` sends to restore the
// template. kubectl compares it byte for byte with its own, whose keys are sorted.
func patchFor(template *corev1.PodTemplateSpec) []byte {
	fields := map[string]any{"$patch": "replace"}
	decoder := json.NewDecoder(bytes.NewReader(encode(template)))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // it was encoded just now
	return encode(map[string]any{"spec": map[string]any{"template": fields}})
}
