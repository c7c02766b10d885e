package defaults

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/kinds/servicetype"
)

// Service defaults all of a Service but its addresses and node ports.
func Service(service *corev1.Service) {
	spec := &service.Spec
	value(&spec.Type, corev1.ServiceTypeClusterIP)
	value(&spec.SessionAffinity, corev1.ServiceAffinityNone)
	switch spec.SessionAffinity {
	case corev1.ServiceAffinityNone:
		spec.SessionAffinityConfig = nil
	case corev1.ServiceAffinityClientIP:
		config := pointer(&spec.SessionAffinityConfig, corev1.SessionAffinityConfig{})
		byClient := pointer(&config.ClientIP, corev1.ClientIPConfig{})
		pointer(&byClient.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		value(&port.Protocol, corev1.ProtocolTCP)
		if port.TargetPort.IntVal == 0 && port.TargetPort.StrVal == "" {
			port.TargetPort = intstr.FromInt32(port.Port)
		}
	}
	if servicetype.External(spec) {
		value(&spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster)
	}
	if servicetype.HasClusterIP(spec) {
		pointer(&spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster)
	}
	if servicetype.Balanced(spec) {
		pointer(&spec.AllocateLoadBalancerNodePorts, true)
		for i := range service.Status.LoadBalancer.Ingress {
			if ingress := &service.Status.LoadBalancer.Ingress[i]; ingress.IP != "" {
				pointer(&ingress.IPMode, corev1.LoadBalancerIPModeVIP)
			}
		}
	}
}

// Endpoints defaults the protocol of each port.
func Endpoints(endpoints *corev1.Endpoints) {
	for _, subset := range endpoints.Subsets {
		for i := range subset.Ports {
			value(&subset.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
}

// EndpointSlice defaults the name and protocol of each port.
func EndpointSlice(slice *discoveryv1.EndpointSlice) {
	for i := range slice.Ports {
		pointer(&slice.Ports[i].Name, "")
		pointer(&slice.Ports[i].Protocol, corev1.ProtocolTCP)
	}
}
