package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/pinning"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// failureMemory is how long a failed pod slows the making of others.
const failureMemory = 10 * time.Minute

// planReplicas returns the writes to the owner's pods, and its status.
func planReplicas(pass plan.Pass, owner view.Object, spec *appsv1.ReplicaSetSpec, last appsv1.ReplicaSetStatus) (plan.Plan, appsv1.ReplicaSetStatus) {
	pods, claims := ownership.Claim[*corev1.Pod](pass.View, owner, spec.Selector)
	if len(claims) > 0 {
		return plan.Plan{Writes: claims}, last
	}
	var p plan.Plan
	judge := podset.Judge{Pass: pass, Plan: &p, MinReadySeconds: spec.MinReadySeconds}
	status := appsv1.ReplicaSetStatus{ObservedGeneration: owner.GetGeneration()}
	templateLabels := labels.SelectorFromValidatedSet(spec.Template.Labels)
	var counted, replaced []*corev1.Pod
	for _, pod := range pods {
		switch {
		case !podstate.Active(pod):
		case !judge.Stranded(pod):
			counted = append(counted, pod)
			status.Replicas++
			status.FullyLabeledReplicas += one(templateLabels.Matches(labels.Set(pod.Labels)))
			status.ReadyReplicas += one(podstate.Ready(pod))
			status.AvailableReplicas += one(judge.Available(pod))
		case replaceable(pass.View, pod) && !sentToSilence(pass.View, pod, &spec.Template):
			replaced = append(replaced, pod)
		default:
			counted = append(counted, pod)
		}
	}
	if want := int(ptr.Deref(spec.Replicas, 1)); owner.GetDeletionTimestamp() == nil {
		if len(counted) < want && judge.Reached(nextAttempt(pods, want, pass.Now)) {
			for range min(want-len(counted), podset.Batch(pass)) {
				p.Add(podset.Create(owner, pinning.Pin(podset.New(owner, &spec.Template), owner, owner)))
			}
		}
		doomed := surplus(judge, counted, want)
		if want == 0 {
			doomed = append(doomed, replaced...)
		}
		for _, pod := range doomed[:min(len(doomed), podset.Batch(pass))] {
			p.Add(podset.Delete(owner, pod))
		}
	}
	if len(p.Writes) > 0 {
		status.Conditions = failure(pass, last.Conditions)
	}
	return p, status
}

func one(counts bool) int32 {
	if counts {
		return 1
	}
	return 0
}

// surplus returns the pods to delete. Those of a node that has just returned
// are left out until they are Ready, or they would always be the ones to go.
func surplus(judge podset.Judge, pods []*corev1.Pod, want int) []*corev1.Pod {
	if len(pods) <= want {
		return nil
	}
	spare := min(want, len(pods)-want)
	pods = slices.DeleteFunc(judge.LeastNeededFirst(pods), func(pod *corev1.Pod) bool {
		if spare == 0 || !returning(judge, pod) {
			return false
		}
		spare--
		return true
	})
	return pods[:len(pods)-want]
}

// nextAttempt paces a workload whose pods fail as fast as they are made. One
// whole set may fail for free; the next waits 2 s, then 4, up to 64.
func nextAttempt(pods []*corev1.Pod, want int, now time.Time) time.Time {
	var failed int
	var latest time.Time
	for _, pod := range pods {
		if made := pod.CreationTimestamp.Time; pod.Status.Phase == corev1.PodFailed && now.Sub(made) < failureMemory {
			failed++
			if made.After(latest) {
				latest = made
			}
		}
	}
	if failed <= want {
		return time.Time{}
	}
	return latest.Add(time.Second << min((failed-1)/want, 6))
}

// failure returns the ReplicaFailure condition while the API refuses the pods' writes.
func failure(pass plan.Pass, last []appsv1.ReplicaSetCondition) []appsv1.ReplicaSetCondition {
	if pass.Refused == nil || pass.Refused.Kind != view.KindOf[*corev1.Pod]() {
		return nil
	}
	reason := "FailedCreate"
	if pass.Refused.Verb == plan.Delete {
		reason = "FailedDelete"
	}
	// Each refusal names another generated pod, so the first message stays.
	if len(last) == 1 && last[0].Reason == reason {
		return slices.Clone(last)
	}
	return []appsv1.ReplicaSetCondition{{
		Type: appsv1.ReplicaSetReplicaFailure, Status: corev1.ConditionTrue,
		LastTransitionTime: metav1.NewTime(pass.Now), Reason: reason, Message: pass.Refused.Message,
	}}
}
