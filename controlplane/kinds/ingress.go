package kinds

import (
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

func ingressKinds() []*Kind {
	return group(networkingv1.SchemeGroupVersion,
		declaration[*networkingv1.Ingress]{
			resource: "ingresses", list: &networkingv1.IngressList{}, short: "ing", generation: specChanged[*networkingv1.Ingress],
			validate: validation.Ingress, status: validation.IngressStatus, table: tables.Ingresses(),
		},
		declaration[*networkingv1.IngressClass]{
			resource: "ingressclasses", list: &networkingv1.IngressClassList{}, clusterWide: true, generation: specChanged[*networkingv1.IngressClass],
			defaults: defaults.IngressClass, validate: validation.IngressClass, table: tables.IngressClasses(),
		},
	)
}
