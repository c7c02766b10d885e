package tables

import (
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NetworkPolicies is the table of NetworkPolicies.
func NetworkPolicies() Table[*networkingv1.NetworkPolicy] {
	return aged(text("Pod-Selector", func(p *networkingv1.NetworkPolicy) string { return metav1.FormatLabelSelector(&p.Spec.PodSelector) }))
}
