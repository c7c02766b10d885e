package nodehealth

import (
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// LeaseController keeps the Lease that `kubectl describe node` looks for. Heartbeats
// stay in memory, so it is renewed only when the node turns Ready, and never expires.
func LeaseController() plan.Controller { return plan.For("node-lease-controller", planLease) }

func planLease(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	namespace := pass.View.Lifecycle(view.KeyFor[*corev1.Namespace]("", corev1.NamespaceNodeLease))
	if namespace == nil || namespace.GetDeletionTimestamp() != nil || node.DeletionTimestamp != nil || !podstate.NodeReady(node) {
		return p
	}
	since := metav1.NewMicroTime(podstate.NodeCondition(node).LastTransitionTime.Time)
	spec := coordinationv1.LeaseSpec{HolderIdentity: new(node.Name), AcquireTime: &since, RenewTime: &since}
	switch stored := view.Get[*coordinationv1.Lease](pass.View, corev1.NamespaceNodeLease, node.Name); {
	case stored == nil:
		p.Do(plan.Create, &coordinationv1.Lease{Spec: spec, ObjectMeta: metav1.ObjectMeta{
			Namespace: corev1.NamespaceNodeLease, Name: node.Name, OwnerReferences: []metav1.OwnerReference{ownership.Reference(node)},
		}})
	case stored.Spec.RenewTime.Before(&since):
		renewed := stored.DeepCopy()
		renewed.Spec = spec
		p.Do(plan.Update, renewed)
	}
	return p
}
