package link

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/agent/network/isolation"
	"coracle/proto"
)

func newPolicies(full bool) isolation.Update {
	return isolation.Update{
		Full: full, Policies: map[string]*networkingv1.NetworkPolicy{}, Namespaces: map[string]*proto.Namespace{},
		Members: map[string]*proto.Member{}, Pods: map[string]*corev1.Pod{},
	}
}

// setPolicyRow notes an entry that sets or removes a row like the known one, if that is for policies.
func (t *Table) setPolicyRow(entry, known *proto.Entry, decoded any) {
	switch key := entry.GetKey(); known.GetValue().(type) {
	case *proto.Entry_NetworkPolicy:
		t.policies.Policies[key], _ = decoded.(*networkingv1.NetworkPolicy)
	case *proto.Entry_Namespace:
		t.policies.Namespaces[key] = entry.GetNamespace()
	case *proto.Entry_Member:
		t.policies.Members[key] = entry.GetMember()
	default:
		return
	}
	t.PoliciesChanged.Raise()
}

// TakePolicies returns what changed since it was last called. A change to the node's own pods raises only PodsChanged.
func (t *Table) TakePolicies() (update isolation.Update) {
	t.mu.Lock()
	defer t.mu.Unlock()
	update, t.policies = t.policies, newPolicies(false)
	return update
}
