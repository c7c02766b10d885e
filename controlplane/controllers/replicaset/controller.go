// Package replicaset keeps the wanted number of interchangeable pods for
// ReplicaSets and ReplicationControllers. It replaces a silent node's pods
// early, and kills none of them for that silence.
package replicaset

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/plan"
)

// Controller plans for ReplicaSets.
func Controller() plan.Controller { return plan.For("replicaset-controller", planReplicaSet) }

// ReplicationController plans for ReplicationControllers.
func ReplicationController() plan.Controller {
	return plan.For("replication-controller", planReplicationController)
}

func planReplicaSet(pass plan.Pass, rs *appsv1.ReplicaSet) plan.Plan {
	p, status := planReplicas(pass, rs, &rs.Spec, rs.Status)
	if !equality.Semantic.DeepEqual(status, rs.Status) {
		changed := rs.DeepCopy()
		changed.Status = status
		ownership.Report(&p, pass, changed)
	}
	return p
}

func planReplicationController(pass plan.Pass, rc *corev1.ReplicationController) plan.Plan {
	spec := &appsv1.ReplicaSetSpec{
		Replicas: rc.Spec.Replicas, MinReadySeconds: rc.Spec.MinReadySeconds,
		Selector: &metav1.LabelSelector{MatchLabels: rc.Spec.Selector},
		Template: ptr.Deref(rc.Spec.Template, corev1.PodTemplateSpec{}),
	}
	last := appsv1.ReplicaSetStatus{}
	for _, c := range rc.Status.Conditions {
		last.Conditions = append(last.Conditions, appsv1.ReplicaSetCondition{
			Type: appsv1.ReplicaSetConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	p, next := planReplicas(pass, rc, spec, last)
	status := corev1.ReplicationControllerStatus{
		Replicas: next.Replicas, FullyLabeledReplicas: next.FullyLabeledReplicas, ReadyReplicas: next.ReadyReplicas,
		AvailableReplicas: next.AvailableReplicas, ObservedGeneration: next.ObservedGeneration,
	}
	for _, c := range next.Conditions {
		status.Conditions = append(status.Conditions, corev1.ReplicationControllerCondition{
			Type: corev1.ReplicationControllerConditionType(c.Type), Status: c.Status,
			LastTransitionTime: c.LastTransitionTime, Reason: c.Reason, Message: c.Message,
		})
	}
	// An incomplete pass observes nothing.
	if status.ObservedGeneration != 0 && !equality.Semantic.DeepEqual(status, rc.Status) {
		changed := rc.DeepCopy()
		changed.Status = status
		ownership.Report(&p, pass, changed)
	}
	return p
}
