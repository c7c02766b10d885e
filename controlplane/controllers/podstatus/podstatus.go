// Package podstatus stores what nodes report of their pods, marks a lost node's
// pods unready, and removes a deleted pod once its node has let go of it.
package podstatus

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/shutdown"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// Controller returns the pod status controller. It writes under the name that
// tools expect of a pod status's manager.
func Controller() plan.Controller { return plan.For("kubelet", planPod) }

func planPod(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	if pod.Spec.NodeName == "" {
		return p
	}
	report := view.Get[*reports.PodReport](pass.View, "", string(pod.UID))
	node := view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName)
	status := pod.Status.DeepCopy()
	// A finished pod stays finished, even if its node comes back with other news.
	if report != nil && report.Status.Phase != "" && (!podstate.Finished(pod) || report.Status.Phase == pod.Status.Phase) {
		reported := report.Status.DeepCopy()
		if shutdown.Stays(pass.View, pod, node) {
			markUnready(reported, pass.Now, "the pod's node is shutting down")
		}
		status = merge(pod, reported, pass.Now)
	}
	var lost *plan.Event
	if podstate.NodeLost(node) {
		status = pod.Status.DeepCopy()
		markUnready(status, pass.Now, "the pod's node stopped sending heartbeats")
		lost = plan.Warning(pod, "NodeNotReady", "Node is not ready")
	}
	if !equality.Semantic.DeepEqual(status, &pod.Status) {
		next := pod.DeepCopy()
		next.Status = *status
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: next, Done: lost})
	}
	if grace := pod.DeletionGracePeriodSeconds; report != nil && report.Gone && grace != nil && *grace > 0 {
		p.Add(plan.Write{Verb: plan.Delete, Object: pod, Options: *metav1.NewDeleteOptions(0)})
	}
	return p
}

// merge adds to the reported status what the node does not own.
func merge(pod *corev1.Pod, reported *corev1.PodStatus, now time.Time) *corev1.PodStatus {
	reported.QOSClass = pod.Status.QOSClass
	// The server's clock dates each change, so that minReadySeconds does not depend on a node's.
	for i := range reported.Conditions {
		condition := &reported.Conditions[i]
		condition.LastTransitionTime = metav1.NewTime(now)
		if stored := podstate.Condition(pod, condition.Type); stored != nil && stored.Status == condition.Status {
			condition.LastTransitionTime = stored.LastTransitionTime
		}
	}
	for _, stored := range pod.Status.Conditions {
		if !slices.ContainsFunc(reported.Conditions, func(c corev1.PodCondition) bool { return c.Type == stored.Type }) {
			reported.Conditions = append(reported.Conditions, stored)
		}
	}
	return reported
}

func markUnready(status *corev1.PodStatus, now time.Time, why string) {
	for i, condition := range status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			status.Conditions[i] = corev1.PodCondition{
				Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: metav1.NewTime(now),
				Reason: "NodeNotReady", Message: why,
			}
		}
	}
}
