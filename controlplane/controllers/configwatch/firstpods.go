package configwatch

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// youth is gather, and the second by which a creation time is rounded down.
const youth = gather + time.Second

// replaceFirstPods has a rollout that has only just begun carry new data too, by
// deleting the pods that it has made so far, and reports whether it could. That
// costs no availability, because a rollout counts on no pod in its first second.
func replaceFirstPods(pass plan.Pass, p *plan.Plan, workload view.Object) bool {
	pods, notes := latestPods(pass.View, workload)
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
	if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return !notes.Whole.IsZero() || !pass.Now.Before(pod.CreationTimestamp.Add(youth))
	}) {
		return false
	}
	for _, pod := range pods {
		p.Add(podset.Delete(workload, pod))
	}
	return true
}

// latestPods returns the pods of the workload's present template, and the notes of its revision.
func latestPods(r *view.Reader, workload view.Object) ([]*corev1.Pod, annotations.Notes) {
	template := annotations.TemplateOf(workload)
	for _, rs := range view.ControlledBy[*appsv1.ReplicaSet](r, workload) {
		if equality.Semantic.DeepEqual(revision.WithoutHash(rs.Spec.Template), revision.WithoutHash(*template)) {
			return view.ControlledBy[*corev1.Pod](r, rs), annotations.NotesOf(rs)
		}
	}
	for _, stored := range view.ControlledBy[*appsv1.ControllerRevision](r, workload) {
		if equality.Semantic.DeepEqual(revision.Template(stored), template) {
			return revision.PodsOf(stored, view.ControlledBy[*corev1.Pod](r, workload)), annotations.NotesOf(stored)
		}
	}
	return nil, annotations.Notes{}
}
