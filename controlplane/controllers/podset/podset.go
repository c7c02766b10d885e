// Package podset makes, ranks and removes a workload's pods, in the same way
// for every kind of workload.
package podset

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	// batch bounds one pass, so that a huge workload yields to others and to its own edits.
	batch = 100
	// shortestLife paces the replacement of a pod that its node rejects at once.
	shortestLife = 5 * time.Second
)

// Batch returns how many pods one pass may create or delete: after a refusal, one.
func Batch(pass plan.Pass) int {
	if pass.Refused != nil {
		return 1
	}
	return batch
}

// New returns a pod made from the template and controlled by owner.
func New(owner view.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	template = template.DeepCopy()
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:       owner.GetNamespace(),
			GenerateName:    owner.GetName() + "-",
			Labels:          template.Labels,
			Annotations:     template.Annotations,
			Finalizers:      template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{ownership.Reference(owner)},
		},
		Spec: template.Spec,
	}
}

// Create returns the write that creates a pod and tells its owner.
func Create(owner view.Object, pod *corev1.Pod) plan.Write {
	return plan.Write{
		Verb: plan.Create, Object: pod,
		Done:   plan.Normal(owner, "SuccessfulCreate", "Created pod: {name}"),
		Failed: plan.Warning(owner, "FailedCreate", "Error creating: {error}"),
	}
}

// Delete returns the write that deletes a pod and tells its owner.
func Delete(owner view.Object, pod *corev1.Pod) plan.Write {
	return plan.Write{
		Verb: plan.Delete, Object: pod,
		Done:   plan.Normal(owner, "SuccessfulDelete", "Deleted pod: "+pod.Name),
		Failed: plan.Warning(owner, "FailedDelete", "Error deleting: {error}"),
	}
}

// Share resolves a number or a percentage of total. Nil is zero.
func Share(value *intstr.IntOrString, total int, roundUp bool) int {
	share, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp) // validation admits no other error than nil
	return share
}

// Judge answers the questions about pods whose answers change with time, and
// has its plan rechecked when one of them will.
type Judge struct {
	Pass            plan.Pass
	Plan            *plan.Plan
	MinReadySeconds int32
}

// Reached reports whether the time has come.
func (j Judge) Reached(at time.Time) bool {
	if j.Pass.Now.Before(at) {
		j.Plan.RecheckAt(at)
		return false
	}
	return true
}

// Available reports whether the pod is active and has been Ready for long enough.
func (j Judge) Available(pod *corev1.Pod) bool {
	if !podstate.Active(pod) || !podstate.Ready(pod) {
		return false
	}
	since := podstate.Condition(pod, corev1.PodReady).LastTransitionTime
	return j.MinReadySeconds == 0 || j.Reached(since.Add(time.Duration(j.MinReadySeconds)*time.Second))
}

// Stranded is podstate.Stranded.
func (j Judge) Stranded(pod *corev1.Pod) bool {
	stranded, recheck := podstate.Stranded(j.Pass.View, pod, j.Pass.Now)
	j.Plan.RecheckAt(recheck)
	return stranded
}

// Spent reports whether a finished pod may now be deleted to make way for another.
func (j Judge) Spent(pod *corev1.Pod) bool {
	return podstate.Finished(pod) && pod.DeletionTimestamp == nil && j.Reached(pod.CreationTimestamp.Add(shortestLife))
}
