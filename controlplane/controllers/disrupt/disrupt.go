// Package disrupt plans the deletion of pods that have done nothing wrong. Each
// first gets the DisruptionTarget condition, which a Job's failure policy reads.
package disrupt

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
)

// Removal is one pod to delete.
type Removal struct {
	Pod             *corev1.Pod
	Reason, Message string
	// Force skips the wait for the pod's node, and so marks the pod Failed in its stead.
	Force bool
	Event *plan.Event
}

// Writes carries out the removals.
func Writes(now time.Time, removals ...Removal) []plan.Write {
	var marks, deletions []plan.Write
	for _, removal := range removals {
		if !podstate.Finished(removal.Pod) {
			marked := removal.Pod.DeepCopy()
			SetCondition(marked, now, corev1.PodCondition{
				Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: removal.Reason, Message: removal.Message,
			})
			if removal.Force {
				marked.Status.Phase = corev1.PodFailed
			}
			marks = append(marks, plan.Write{Verb: plan.UpdateStatus, Object: marked})
		}
		deletion := plan.Write{Verb: plan.Delete, Object: removal.Pod, Done: removal.Event}
		if removal.Force {
			deletion.Options.GracePeriodSeconds = ptr.To[int64](0)
		}
		deletions = append(deletions, deletion)
	}
	return append(marks, deletions...)
}

// SetCondition adds or replaces one of the pod's conditions.
func SetCondition(pod *corev1.Pod, now time.Time, condition corev1.PodCondition) {
	condition.LastTransitionTime = metav1.NewTime(now)
	old := podstate.Condition(pod, condition.Type)
	if old == nil {
		pod.Status.Conditions = append(pod.Status.Conditions, condition)
		return
	}
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	*old = condition
}
