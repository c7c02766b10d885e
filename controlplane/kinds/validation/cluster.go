package validation

import (
	"cmp"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Namespace checks a namespace's finalizers.
func Namespace(namespace, _ *corev1.Namespace) (errs field.ErrorList) {
	each(root(&errs).at("spec", "finalizers"), namespace.Spec.Finalizers, namespaceFinalizer)
	return errs
}

// NamespaceStatus checks that the phase says whether the namespace is being deleted.
func NamespaceStatus(namespace, _ *corev1.Namespace) (errs field.ErrorList) {
	phase := corev1.NamespaceActive
	if namespace.DeletionTimestamp != nil {
		phase = corev1.NamespaceTerminating
	}
	oneOf(root(&errs).at("status", "phase"), namespace.Status.Phase, phase)
	return errs
}

// Node checks a node's taints and pod range.
func Node(node, old *corev1.Node) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &node.Spec
	taints := sets.Set[string]{}
	each(p.at("taints"), spec.Taints, func(p place, taint *corev1.Taint) {
		p.at("key").is(taint.Key, labelKey)
		p.at("value").is(taint.Value, labelValue)
		taintEffect(p.at("effect"), taint.Effect)
		unique(p, taints, taint.Key+":"+string(taint.Effect))
	})
	each(p.at("podCIDRs"), spec.PodCIDRs, func(p place, block *string) { p.cidr(*block) })
	if old != nil {
		p.at("podCIDRs").forbiddenIf(old.Spec.PodCIDR != "" && !same(spec.PodCIDRs, old.Spec.PodCIDRs), `node updates may not change podCIDR except from "" to valid`)
		p.at("providerID").forbiddenIf(old.Spec.ProviderID != "" && spec.ProviderID != old.Spec.ProviderID, `node updates may not change providerID except from "" to valid`)
	}
	return errs
}

// NodeStatus checks what a node offers.
func NodeStatus(node, _ *corev1.Node) (errs field.ErrorList) {
	p := root(&errs).at("status")
	for list, amounts := range map[string]corev1.ResourceList{"capacity": node.Status.Capacity, "allocatable": node.Status.Allocatable} {
		for name, quantity := range amounts {
			nonNegative(p.at(list).key(string(name)), &quantity)
		}
	}
	return errs
}

// Event checks that an event is kept beside what it is about.
func Event(event, _ *corev1.Event) (errs field.ErrorList) {
	about := event.InvolvedObject.Namespace
	root(&errs).at("involvedObject", "namespace").invalidIf(event.EventTime.IsZero() && cmp.Or(about, metav1.NamespaceDefault) != event.Namespace,
		about, "does not match event.namespace")
	return errs
}

// Lease checks a Lease.
func Lease(lease, _ *coordinationv1.Lease) (errs field.ErrorList) {
	p := root(&errs).at("spec")
	atLeast(p.at("leaseDurationSeconds"), lease.Spec.LeaseDurationSeconds, 1)
	atLeast(p.at("leaseTransitions"), lease.Spec.LeaseTransitions, 0)
	return errs
}
