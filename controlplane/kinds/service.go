package kinds

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"coracle/controlplane/kinds/servicetype"
)

func prepareService(service, old *corev1.Service) {
	spec := &service.Spec
	if old != nil {
		dropStaleFields(spec, &old.Spec)
		if !servicetype.Balanced(spec) {
			service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
		}
	}
	if !servicetype.HasClusterIP(spec) {
		return
	}
	// A client that knows only clusterIP leaves the list out, or as it was.
	if spec.ClusterIP != "" && (len(spec.ClusterIPs) == 0 || old != nil && slices.Equal(spec.ClusterIPs, old.Spec.ClusterIPs)) {
		spec.ClusterIPs = []string{spec.ClusterIP}
	}
	unbound := servicetype.Unbound(spec)
	if spec.IPFamilyPolicy == nil {
		spec.IPFamilyPolicy = new(corev1.IPFamilyPolicySingleStack)
		if unbound {
			spec.IPFamilyPolicy = new(corev1.IPFamilyPolicyRequireDualStack)
		}
	}
	if len(spec.IPFamilies) == 0 {
		spec.IPFamilies = []corev1.IPFamily{corev1.IPv4Protocol}
	}
	if unbound && *spec.IPFamilyPolicy != corev1.IPFamilyPolicySingleStack && len(spec.IPFamilies) == 1 {
		other := corev1.IPv6Protocol
		if spec.IPFamilies[0] == other {
			other = corev1.IPv4Protocol
		}
		spec.IPFamilies = append(spec.IPFamilies, other)
	}
}

// dropStaleFields clears what only the old type called for, unless the update
// changes it too. That lets a patch of the type alone succeed.
func dropStaleFields(spec, old *corev1.ServiceSpec) {
	lost := func(trait func(*corev1.ServiceSpec) bool) bool { return trait(old) && !trait(spec) }
	if lost(servicetype.HasClusterIP) {
		dropUnchanged(&spec.ClusterIP, old.ClusterIP)
		dropUnchanged(&spec.ClusterIPs, old.ClusterIPs)
		dropUnchanged(&spec.IPFamilies, old.IPFamilies)
		dropUnchanged(&spec.IPFamilyPolicy, old.IPFamilyPolicy)
		dropUnchanged(&spec.InternalTrafficPolicy, old.InternalTrafficPolicy)
	}
	if lost(servicetype.HasNodePorts) {
		for i := range spec.Ports {
			if slices.ContainsFunc(old.Ports, func(p corev1.ServicePort) bool { return p.NodePort == spec.Ports[i].NodePort }) {
				spec.Ports[i].NodePort = 0
			}
		}
	}
	if lost(servicetype.HasHealthCheck) {
		dropUnchanged(&spec.HealthCheckNodePort, old.HealthCheckNodePort)
	}
	if lost(servicetype.Balanced) {
		dropUnchanged(&spec.AllocateLoadBalancerNodePorts, old.AllocateLoadBalancerNodePorts)
		dropUnchanged(&spec.LoadBalancerClass, old.LoadBalancerClass)
	}
	if lost(servicetype.External) {
		dropUnchanged(&spec.ExternalTrafficPolicy, old.ExternalTrafficPolicy)
	}
}

func dropUnchanged[T any](field *T, old T) {
	if !differ(*field, old) {
		var zero T
		*field = zero
	}
}

func sliceChanged(slice, old *discoveryv1.EndpointSlice) bool {
	return differ(slice.Endpoints, old.Endpoints) || differ(slice.Ports, old.Ports) || differ(slice.Labels, old.Labels)
}
