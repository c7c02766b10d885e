package validation

import (
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"coracle/controlplane/kinds/servicetype"
)

const onlyBalanced = "may only be used when `type` is 'LoadBalancer'"

// Service checks a Service that has been given its address and node ports.
func Service(service, old *corev1.Service) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &service.Spec
	oneOf(p.at("type"), spec.Type, corev1.ServiceTypeClusterIP, corev1.ServiceTypeExternalName, corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeNodePort)
	p.at("selector").labels(spec.Selector)
	servicePorts(p.at("ports"), spec)
	if servicetype.HasClusterIP(spec) {
		clusterAddress(p, spec)
	} else {
		const why = "may not be set for ExternalName services"
		p.at("externalName").needs(strings.TrimSuffix(spec.ExternalName, "."), dnsName)
		p.at("clusterIPs").forbiddenIf(spec.ClusterIP != "" || len(spec.ClusterIPs) > 0, why)
		p.at("ipFamilies").forbiddenIf(len(spec.IPFamilies) > 0, why)
		p.at("ipFamilyPolicy").forbiddenIf(spec.IPFamilyPolicy != nil, why)
	}
	each(p.at("externalIPs"), spec.ExternalIPs, func(p place, address *string) { p.routableIP(*address) })
	balancer(p, spec)
	trafficPolicies(p, spec)
	if old != nil {
		serviceUpdate(p, spec, &old.Spec)
	}
	return errs
}

func servicePorts(p place, spec *corev1.ServiceSpec) {
	p.requiredIf(len(spec.Ports) == 0 && servicetype.HasClusterIP(spec) && !servicetype.Headless(spec), "")
	names, ports, nodePorts := sets.Set[string]{}, sets.Set[string]{}, sets.Set[string]{}
	each(p, spec.Ports, func(p place, port *corev1.ServicePort) {
		portName(p.at("name"), port.Name, len(spec.Ports), names)
		p.at("port").port(port.Port)
		protocol(p.at("protocol"), port.Protocol)
		portOrName(p.at("targetPort"), port.TargetPort)
		p.at("appProtocol").mayBe(ptr.Deref(port.AppProtocol, ""), labelKey)
		unique(p, ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
		if port.NodePort != 0 {
			p.at("nodePort").port(port.NodePort)
			p.at("nodePort").forbiddenIf(spec.Type == corev1.ServiceTypeClusterIP, "may not be used when `type` is 'ClusterIP'")
			unique(p.at("nodePort"), nodePorts, fmt.Sprintf("%d/%s", port.NodePort, port.Protocol))
		}
	})
}

// portName checks the name of a port, which only a sole port may lack.
func portName(p place, name string, ports int, seen sets.Set[string]) {
	p.requiredIf(name == "" && ports > 1, "")
	if name != "" {
		p.is(name, dnsLabel)
		unique(p, seen, name)
	}
}

func clusterAddress(p place, spec *corev1.ServiceSpec) {
	addresses := p.at("clusterIPs")
	addresses.invalidIf(len(spec.ClusterIPs) > 0 && spec.ClusterIPs[0] != spec.ClusterIP, spec.ClusterIPs, "first value must match `clusterIP`")
	addresses.invalidIf(len(spec.ClusterIPs) > 1, spec.ClusterIPs, "may hold only one address, as this cluster is not configured for dual-stack")
	if servicetype.Headless(spec) {
		addresses.index(0).invalidIf(servicetype.HasNodePorts(spec), spec.ClusterIP, "may not be set to 'None' for "+string(spec.Type)+" services")
	} else if spec.ClusterIP != "" {
		addresses.index(0).ip(spec.ClusterIP)
	}
	policy := ptr.Deref(spec.IPFamilyPolicy, corev1.IPFamilyPolicySingleStack)
	oneOf(p.at("ipFamilyPolicy"), policy, corev1.IPFamilyPolicyPreferDualStack, corev1.IPFamilyPolicyRequireDualStack, corev1.IPFamilyPolicySingleStack)
	bound := !servicetype.Unbound(spec)
	p.at("ipFamilyPolicy").invalidIf(bound && policy == corev1.IPFamilyPolicyRequireDualStack, policy, "this cluster is not configured for dual-stack services")
	families := sets.Set[corev1.IPFamily]{}
	each(p.at("ipFamilies"), spec.IPFamilies, func(p place, family *corev1.IPFamily) {
		oneOf(p, *family, corev1.IPv4Protocol, corev1.IPv6Protocol)
		unique(p, families, *family)
		p.invalidIf(bound && *family == corev1.IPv6Protocol, *family, "not configured on this cluster")
	})
}

func balancer(p place, spec *corev1.ServiceSpec) {
	if !servicetype.Balanced(spec) {
		p.at("loadBalancerSourceRanges").forbiddenIf(len(spec.LoadBalancerSourceRanges) > 0, onlyBalanced)
		p.at("allocateLoadBalancerNodePorts").forbiddenIf(spec.AllocateLoadBalancerNodePorts != nil, onlyBalanced)
		p.at("loadBalancerClass").forbiddenIf(spec.LoadBalancerClass != nil, onlyBalanced)
		return
	}
	each(p.at("loadBalancerSourceRanges"), spec.LoadBalancerSourceRanges, func(p place, block *string) {
		_, err := netip.ParsePrefix(strings.TrimSpace(*block))
		p.invalidIf(err != nil, *block, "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)")
	})
	if spec.LoadBalancerClass != nil {
		p.at("loadBalancerClass").is(*spec.LoadBalancerClass, labelKey)
	}
	if spec.LoadBalancerIP != "" {
		p.at("loadBalancerIP").routableIP(spec.LoadBalancerIP)
	}
}

func trafficPolicies(p place, spec *corev1.ServiceSpec) {
	oneOf(p.at("sessionAffinity"), spec.SessionAffinity, corev1.ServiceAffinityClientIP, corev1.ServiceAffinityNone)
	if config := spec.SessionAffinityConfig; config != nil && config.ClientIP != nil {
		between(p.at("sessionAffinityConfig", "clientIP", "timeoutSeconds"), config.ClientIP.TimeoutSeconds, 1, 86400)
	}
	mayBeOneOf(p.at("internalTrafficPolicy"), spec.InternalTrafficPolicy, corev1.ServiceInternalTrafficPolicyCluster, corev1.ServiceInternalTrafficPolicyLocal)
	if external := p.at("externalTrafficPolicy"); servicetype.External(spec) {
		oneOf(external, spec.ExternalTrafficPolicy, corev1.ServiceExternalTrafficPolicyCluster, corev1.ServiceExternalTrafficPolicyLocal)
	} else {
		external.invalidIf(spec.ExternalTrafficPolicy != "", spec.ExternalTrafficPolicy, "may only be set for externally-accessible services")
	}
	p.at("healthCheckNodePort").invalidIf(spec.HealthCheckNodePort != 0 && !servicetype.HasHealthCheck(spec), spec.HealthCheckNodePort,
		"may only be set when `type` is 'LoadBalancer' and `externalTrafficPolicy` is 'Local'")
	mayBeOneOf(p.at("trafficDistribution"), spec.TrafficDistribution, "PreferClose", "PreferSameZone", "PreferSameNode")
}

func serviceUpdate(p place, spec, old *corev1.ServiceSpec) {
	kept := func(trait func(*corev1.ServiceSpec) bool) bool { return trait(spec) && trait(old) }
	p.at("clusterIPs").index(0).invalidIf(kept(servicetype.HasClusterIP) && old.ClusterIP != "" && spec.ClusterIP != old.ClusterIP,
		spec.ClusterIPs, "may not change once set")
	p.at("loadBalancerClass").invalidIf(kept(servicetype.Balanced) && !ptr.Equal(spec.LoadBalancerClass, old.LoadBalancerClass),
		spec.LoadBalancerClass, "may not change once set")
	p.at("healthCheckNodePort").forbiddenIf(kept(servicetype.HasHealthCheck) && spec.HealthCheckNodePort != old.HealthCheckNodePort, "field is immutable")
}

// ServiceStatus checks the addresses of a load balancer.
func ServiceStatus(service, _ *corev1.Service) (errs field.ErrorList) {
	p, ingress := root(&errs).at("status", "loadBalancer", "ingress"), service.Status.LoadBalancer.Ingress
	p.forbiddenIf(len(ingress) > 0 && !servicetype.Balanced(&service.Spec), "may only be used when `spec.type` is 'LoadBalancer'")
	each(p, ingress, func(p place, point *corev1.LoadBalancerIngress) {
		p.at("hostname").mayBe(point.Hostname, dnsName)
		if point.IP != "" {
			p.at("ip").ip(point.IP)
		}
	})
	return errs
}

// routableIP refuses the addresses that would lead into a node itself.
func (p place) routableIP(text string) {
	p.ip(text)
	address, _ := netip.ParseAddr(text)
	p.invalidIf(address.IsUnspecified(), text, "may not be unspecified (0.0.0.0)")
	p.invalidIf(address.IsLoopback(), text, "may not be in the loopback range (127.0.0.0/8, ::1/128)")
	p.invalidIf(address.IsLinkLocalUnicast(), text, "may not be in the link-local range (169.254.0.0/16, fe80::/10)")
	p.invalidIf(address.IsLinkLocalMulticast(), text, "may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)")
}
