// Package statefulset keeps a StatefulSet's numbered pods and their claims. A pod
// is made only once its namesake has left the API, so an identity has one holder.
package statefulset

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/canary"
	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/controllers/rollback"
	"coracle/controlplane/controllers/soak"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const hashLabel = "controller.kubernetes.io/hash"

// Controller plans for StatefulSets.
func Controller() plan.Controller { return soak.Controller("statefulset-controller", planSet) }

// roster is one pass over a StatefulSet.
type roster struct {
	podset.Judge
	set *appsv1.StatefulSet
	// The wanted ordinals run from first to just below end.
	first, end int
	pods       map[int]*corev1.Pod
	// current is the revision that was last rolled out in full, and update the template's.
	current, update *appsv1.ControllerRevision
	// hold is what the canary allows, or nil.
	hold *canary.Hold
}

func planSet(pass plan.Pass, set *appsv1.StatefulSet) (p plan.Plan) {
	pods, history := revision.Open(&p, pass.View, revision.Workload{
		Owner: set, Selector: set.Spec.Selector, Template: &set.Spec.Template, Collisions: set.Status.CollisionCount, HashLabel: hashLabel,
	}, func(pod view.Object) bool { return ordinalOf(set.Name, pod.GetName()) >= 0 })
	if history == nil {
		return p
	}
	r := &roster{
		Judge: podset.Judge{Pass: pass, Plan: &p, MinReadySeconds: set.Spec.MinReadySeconds},
		set:   set, pods: make(map[int]*corev1.Pod, len(pods)), current: history.Latest, update: history.Latest,
	}
	r.first = int(ptr.Deref(set.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start)
	r.end = r.first + int(ptr.Deref(set.Spec.Replicas, 1))
	for _, pod := range pods {
		r.pods[ordinalOf(set.Name, pod.Name)] = pod
	}
	for _, earlier := range history.Earlier {
		if earlier.Name == set.Status.CurrentRevision {
			r.current = earlier
		}
	}
	status := r.status(pods)
	if set.DeletionTimestamp == nil {
		updated := revision.PodsOf(r.update, pods)
		if rollback.OfSet(r.Judge, set, history, updated) {
			return p
		}
		want := r.end - r.first
		whole := want > 0 && status.CurrentRevision == r.update.Name && int(min(status.UpdatedReplicas, status.AvailableReplicas)) == want
		rollback.NoteWhole(r.Judge, set, r.update.Revision, &history.Notes, whole, updated)
		r.advanceCanary(&history.Notes, updated)
		history.Save(&p)
		r.converge()
		history.Prune(&p, set.Spec.RevisionHistoryLimit, func(old *appsv1.ControllerRevision) bool {
			return old == r.current || len(revision.PodsOf(old, pods)) > 0
		})
	}
	status.CollisionCount = new(ptr.Deref(history.Collisions, 0))
	if !equality.Semantic.DeepEqual(status, set.Status) {
		changed := set.DeepCopy()
		changed.Status = status
		ownership.Report(&p, pass, changed)
	}
	return p
}

// ordinalOf returns the n of a name that is exactly prefix-n, or else -1.
func ordinalOf(prefix, name string) int {
	digits, found := strings.CutPrefix(name, prefix+"-")
	if n, err := strconv.Atoi(digits); found && err == nil && n >= 0 && strconv.Itoa(n) == digits {
		return n
	}
	return -1
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

func (r *roster) wanted(ordinal int) bool { return r.first <= ordinal && ordinal < r.end }

func (r *roster) status(pods []*corev1.Pod) appsv1.StatefulSetStatus {
	status := appsv1.StatefulSetStatus{
		ObservedGeneration: r.set.Generation, CurrentRevision: r.current.Name, UpdateRevision: r.update.Name,
		Conditions: slices.Clone(r.set.Status.Conditions),
	}
	for _, pod := range pods {
		if r.Stranded(pod) {
			continue
		}
		status.Replicas++
		if pod.DeletionTimestamp != nil {
			continue
		}
		if podstate.Ready(pod) {
			status.ReadyReplicas++
		}
		if r.Available(pod) {
			status.AvailableReplicas++
		}
		if revisionOf(pod) == r.current.Name {
			status.CurrentReplicas++
		}
		if revisionOf(pod) == r.update.Name {
			status.UpdatedReplicas++
		}
	}
	if want := r.end - r.first; len(pods) == want && int(status.UpdatedReplicas) == want && int(status.ReadyReplicas) == want {
		status.CurrentRevision, status.CurrentReplicas = r.update.Name, status.UpdatedReplicas
	}
	return status
}
