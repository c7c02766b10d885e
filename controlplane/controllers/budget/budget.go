// Package budget works out how many pods each PodDisruptionBudget can spare. The
// eviction subresource spends from that number. Stranded pods are left out.
package budget

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// deletionPatience is how long a granted eviction counts before its pod is deleted.
const deletionPatience = 2 * time.Minute

// Controller keeps the status of budgets.
func Controller() plan.Controller { return plan.For("disruption-controller", planBudget) }

func planBudget(pass plan.Pass, budget *policyv1.PodDisruptionBudget) (p plan.Plan) {
	var pods []*corev1.Pod
	if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
		pods = slices.DeleteFunc(view.Matching[*corev1.Pod](pass.View, budget.Namespace, selector), func(pod *corev1.Pod) bool {
			stranded, recheck := podstate.Stranded(pass.View, pod, pass.Now)
			p.RecheckAt(recheck)
			return stranded
		})
	}
	updated := budget.DeepCopy()
	status := &updated.Status
	status.ObservedGeneration, status.CurrentHealthy, status.DisruptedPods = budget.Generation, 0, map[string]metav1.Time{}
	for _, pod := range pods {
		switch granted, evicted := budget.Status.DisruptedPods[pod.Name]; {
		case pod.DeletionTimestamp != nil:
		case evicted && pass.Now.Before(granted.Add(deletionPatience)):
			status.DisruptedPods[pod.Name] = granted
			p.RecheckAt(granted.Add(deletionPatience))
		case podstate.Ready(pod):
			status.CurrentHealthy++
		}
	}
	var err error
	status.ExpectedPods, status.DesiredHealthy, err = targets(pass.View, budget.Spec, pods)
	event := allow(updated, err, pass.Now)
	if !equality.Semantic.DeepEqual(updated.Status, budget.Status) {
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: updated, Done: event})
	}
	return p
}

// allow sets how many disruptions are allowed: none when the targets are unknown.
func allow(budget *policyv1.PodDisruptionBudget, failure error, now time.Time) (event *plan.Event) {
	status := &budget.Status
	condition := metav1.Condition{
		Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
		ObservedGeneration: budget.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	status.DisruptionsAllowed = 0
	if failure != nil {
		condition.Reason, condition.Message = policyv1.SyncFailedReason, failure.Error()
		event = plan.Warning(budget.DeepCopy(), "CalculateExpectedPodCountFailed", "Failed to calculate the number of expected pods: "+failure.Error())
	} else if status.ExpectedPods > 0 && status.CurrentHealthy > status.DesiredHealthy {
		status.DisruptionsAllowed = status.CurrentHealthy - status.DesiredHealthy
		condition.Status, condition.Reason = metav1.ConditionTrue, policyv1.SufficientPodsReason
	}
	meta.SetStatusCondition(&status.Conditions, condition)
	return event
}

// targets rounds percentages up: of 7 pods, minAvailable 50% keeps 4, and
// maxUnavailable 50% keeps 3.
func targets(r *view.Reader, spec policyv1.PodDisruptionBudgetSpec, pods []*corev1.Pod) (expected, healthy int32, err error) {
	bound := spec.MaxUnavailable
	if bound == nil {
		if bound = spec.MinAvailable; bound == nil {
			return 0, 0, nil
		} else if bound.Type == intstr.Int {
			return int32(len(pods)), bound.IntVal, nil
		}
	}
	if expected, err = wantedReplicas(r, pods); err != nil {
		return 0, 0, err
	}
	share, err := intstr.GetScaledValueFromIntOrPercent(bound, int(expected), true)
	if spec.MaxUnavailable != nil {
		return expected, max(0, expected-int32(share)), err
	}
	return expected, int32(share), err
}

// wantedReplicas sums the replica counts of the pods' workloads.
func wantedReplicas(r *view.Reader, pods []*corev1.Pod) (total int32, err error) {
	seen := map[types.UID]bool{}
	for _, pod := range pods {
		ref := metav1.GetControllerOfNoCopy(pod)
		if ref == nil || seen[ref.UID] {
			continue
		}
		workload := controllerOf(r, pod)
		if workload == nil {
			return 0, fmt.Errorf("pod %s belongs to %s %s, which is gone or has no replica count; use a whole number in minAvailable", pod.Name, ref.Kind, ref.Name)
		}
		// Only a Deployment's count stands for that of what it owns. A custom kind's may count shards.
		if above := controllerOf(r, workload.Object); above != nil && view.KeyOf(above.Object).Kind == "Deployment" {
			workload = above
		}
		if !seen[workload.Object.GetUID()] {
			total += workload.Replicas
		}
		seen[ref.UID], seen[workload.Object.GetUID()] = true, true
	}
	return total, nil
}

func controllerOf(r *view.Reader, object view.Object) *scalable.Workload {
	if ref := metav1.GetControllerOfNoCopy(object); ref != nil {
		if workload := scalable.Find(r, ref.APIVersion, ref.Kind, object.GetNamespace(), ref.Name); workload != nil && workload.Object.GetUID() == ref.UID {
			return workload
		}
	}
	return nil
}
