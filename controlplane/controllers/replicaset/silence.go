package replicaset

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// returnPatience is how long a returned node's pods have to become Ready
// before they are the first of a surplus to go.
const returnPatience = time.Minute

// StrandedController takes a stranded replica out of the API as soon as it is
// deleted, since its node cannot confirm that it has stopped. It plans for
// nodes, because the pod's owner may be gone.
func StrandedController() plan.Controller { return plan.For("stranded-replica-controller", planNode) }

func planNode(pass plan.Pass, node *corev1.Node) plan.Plan {
	var p plan.Plan
	if !podstate.NodeLost(node) {
		return p
	}
	judge := podset.Judge{Pass: pass, Plan: &p}
	for _, pod := range pass.View.PodsOn(node.Name) {
		if ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 && replaceable(pass.View, pod) && judge.Stranded(pod) {
			p.Add(plan.Write{Verb: plan.Delete, Object: pod, Options: *metav1.NewDeleteOptions(0)})
		}
	}
	return p
}

// replaceable reports whether the pod is a replica that can safely run beside
// its own replacement. That of a Recreate Deployment has asked not to, and one
// with a local volume would share the data with it when the node returns.
func replaceable(r *view.Reader, pod *corev1.Pod) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil || ref.Kind != view.KindOf[*appsv1.ReplicaSet]() && ref.Kind != view.KindOf[*corev1.ReplicationController]() {
		return false
	}
	if rs, found := ownership.ControllerOf[*appsv1.ReplicaSet](r, pod); found {
		if d, found := ownership.ControllerOf[*appsv1.Deployment](r, rs); found && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			return false
		}
	}
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.PersistentVolumeClaim == nil {
			return false
		}
		claim := view.Get[*corev1.PersistentVolumeClaim](r, pod.Namespace, volume.PersistentVolumeClaim.ClaimName)
		if claim == nil {
			return false
		}
		bound := view.Get[*corev1.PersistentVolume](r, "", claim.Spec.VolumeName)
		return bound != nil && (bound.Spec.Local != nil || bound.Spec.HostPath != nil)
	})
}

// sentToSilence reports whether the stranded pod's template leads to the silent
// node, so that a replacement would be stranded too, and so on without end.
func sentToSilence(r *view.Reader, pod *corev1.Pod, template *corev1.PodTemplateSpec) bool {
	if template.Spec.NodeName == pod.Spec.NodeName {
		return true
	}
	silence := podstate.NodeCondition(view.Get[*corev1.Node](r, "", pod.Spec.NodeName))
	return !pod.CreationTimestamp.Before(&silence.LastTransitionTime) &&
		slices.ContainsFunc(template.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.Key == "" || t.Key == corev1.TaintNodeUnreachable
		})
}

// returning reports whether the pod's node has just come back, and the pod is not yet Ready again.
func returning(judge podset.Judge, pod *corev1.Pod) bool {
	node := view.Get[*corev1.Node](judge.Pass.View, "", pod.Spec.NodeName)
	if node == nil || !podstate.NodeReady(node) || podstate.Ready(pod) {
		return false
	}
	back := podstate.NodeCondition(node).LastTransitionTime
	return pod.CreationTimestamp.Before(&back) && !judge.Reached(back.Add(returnPatience))
}
