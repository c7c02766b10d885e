// Package servicetype says which parts of a Service its type calls for.
package servicetype

import corev1 "k8s.io/api/core/v1"

// HasClusterIP reports whether the Service has a cluster IP, which may be "None".
func HasClusterIP(spec *corev1.ServiceSpec) bool { return spec.Type != corev1.ServiceTypeExternalName }

// Headless reports whether the Service's name stands for its pods' own addresses.
func Headless(spec *corev1.ServiceSpec) bool { return spec.ClusterIP == corev1.ClusterIPNone }

// Balanced reports whether the Service is of type LoadBalancer.
func Balanced(spec *corev1.ServiceSpec) bool { return spec.Type == corev1.ServiceTypeLoadBalancer }

// HasNodePorts reports whether the Service's ports may have node ports.
func HasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || Balanced(spec)
}

// HasHealthCheck reports whether the Service has a health check node port.
func HasHealthCheck(spec *corev1.ServiceSpec) bool {
	return Balanced(spec) && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// External reports whether the Service takes traffic from outside the cluster.
func External(spec *corev1.ServiceSpec) bool {
	return HasNodePorts(spec) || spec.Type == corev1.ServiceTypeClusterIP && len(spec.ExternalIPs) > 0
}

// Unbound reports whether the Service has neither an address nor pods, so that
// nothing ties it to an IP family.
func Unbound(spec *corev1.ServiceSpec) bool { return Headless(spec) && len(spec.Selector) == 0 }
