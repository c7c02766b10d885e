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

	"coracle/controlplane/annotations"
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
	// Notes is Latest's, for the pass to change and then Save.
	Notes annotations.Notes
	// Fresh says that the pass has already planned a write of Latest.
	Fresh bool
}

// Open claims the workload's revisions and those pods that it selects and that
// pass the test. It returns them as they will be after the writes that it adds
// to p. The history is nil while claims are under way: plan nothing else then.
func Open(p *plan.Plan, r *view.Reader, w Workload, test func(pod view.Object) bool) ([]*corev1.Pod, *History) {
	pods, podClaims := ownership.Claim[*corev1.Pod](r, w.Owner, w.Selector, test)
	stored, claims := ownership.Claim[*appsv1.ControllerRevision](r, w.Owner, w.Selector)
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
	patch := patchFor(w)
	for i, revision := range slices.Backward(stored) {
		if !bytes.Equal(revision.Data.Raw, patch) && !equality.Semantic.DeepEqual(Template(revision), w.Template) {
			continue
		}
		h := History{Latest: revision, Collisions: w.Collisions, Notes: annotations.NotesOf(revision)}
		if i < len(stored)-1 {
			h.Latest = revision.DeepCopy()
			h.begin(stored, w.Template, next)
			p.Do(plan.Update, h.Latest.DeepCopy())
		}
		h.Earlier = slices.Delete(stored, i, i+1)
		return h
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
		Data: runtime.RawExtension{Raw: patch},
	}
	maps.DeleteFunc(latest.Annotations, func(key, _ string) bool { return annotations.IsNote(key) })
	h := History{Latest: latest, Earlier: stored, Collisions: w.Collisions}
	h.begin(stored, w.Template, next)
	if w.Owner.GetDeletionTimestamp() == nil {
		p.Add(plan.Write{Verb: plan.Create, Object: latest.DeepCopy(),
			Failed: plan.Warning(w.Owner, "FailedCreate", "Error creating revision: {error}")})
	}
	return h
}

// begin gives Latest its number, and annotations for a new rollout.
func (h *History) begin(stored []*appsv1.ControllerRevision, template *corev1.PodTemplateSpec, number int64) {
	var previous *corev1.PodTemplateSpec
	if len(stored) > 0 {
		previous = Template(stored[len(stored)-1])
	}
	h.Latest.Annotations = labels.Merge(h.Latest.Annotations, nil)
	Begin(h.Latest.Annotations, &h.Notes, previous, template, h.Latest.Revision)
	h.Latest.Annotations[annotations.NotesKey] = h.Notes.String()
	h.Latest.Revision, h.Fresh = number, true
}

// Save writes the notes if they have changed. After a fresh revision's own write, the next pass does.
func (h History) Save(p *plan.Plan) {
	if notes := h.Notes.String(); !h.Fresh && notes != h.Latest.Annotations[annotations.NotesKey] {
		noted := h.Latest.DeepCopy()
		annotations.Set(noted, annotations.NotesKey, notes)
		p.Do(plan.Update, noted)
	}
}

// Made reports whether a pod is of the revision. A StatefulSet's pod bears its name, a DaemonSet's its hash.
func Made(revision *appsv1.ControllerRevision, pod *corev1.Pod) bool {
	label := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	return label != "" && (label == revision.Name || label == revision.Labels[appsv1.ControllerRevisionHashLabelKey])
}

// PodsOf returns those of the pods that are of the revision.
func PodsOf(revision *appsv1.ControllerRevision, pods []*corev1.Pod) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !Made(revision, pod) })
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
// template. kubectl compares it byte for byte with its own, whose keys are sorted, to say
// that there is nothing to undo. A canary gives that up for a note that tells an undo from an edit.
func patchFor(w Workload) []byte {
	replacement := fields(w.Template)
	replacement["$patch"] = "replace"
	patch := map[string]any{"spec": map[string]any{"template": replacement}}
	if annotations.Canary(w.Owner) != nil {
		patch["metadata"] = map[string]any{"annotations": map[string]string{annotations.NotesKey: annotations.Notes{}.String()}}
	}
	return encode(patch)
}
