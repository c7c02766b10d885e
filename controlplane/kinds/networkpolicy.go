package kinds

import (
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

func networkPolicyKinds() []*Kind {
	return group(networkingv1.SchemeGroupVersion, declaration[*networkingv1.NetworkPolicy]{
		resource: "networkpolicies", list: &networkingv1.NetworkPolicyList{}, short: "netpol", generation: specChanged[*networkingv1.NetworkPolicy],
		defaults: defaults.NetworkPolicy, validate: validation.NetworkPolicy, table: tables.NetworkPolicies(),
	})
}
