package defaults

import networkingv1 "k8s.io/api/networking/v1"

// IngressClass defaults the scope of a class's parameters.
func IngressClass(class *networkingv1.IngressClass) {
	if parameters := class.Spec.Parameters; parameters != nil {
		pointer(&parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
	}
}
