package table

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/proto"
)

func serviceRows(r *view.Reader, subject view.Key, _ string) rows {
	service := view.Get[*corev1.Service](r, subject.Namespace, subject.Name)
	if service == nil {
		return nil
	}
	spec := &service.Spec
	row := &proto.Service{
		Namespace: service.Namespace, Name: service.Name, ExternalIps: slices.Clone(spec.ExternalIPs),
		InternalLocal: ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal,
		ExternalLocal: spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		SourceRanges:  spec.LoadBalancerSourceRanges, HealthCheckNodePort: spec.HealthCheckNodePort, Selector: spec.Selector,
	}
	if spec.Type == corev1.ServiceTypeExternalName {
		row.ExternalName = spec.ExternalName
	} else {
		row.Endpoints = endpoints(r, service)
	}
	if spec.ClusterIP != corev1.ClusterIPNone {
		row.ClusterIp = spec.ClusterIP
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IP != "" && ptr.Deref(ingress.IPMode, "") != corev1.LoadBalancerIPModeProxy {
			row.ExternalIps = append(row.ExternalIps, ingress.IP)
		}
	}
	for _, port := range spec.Ports {
		row.Ports = append(row.Ports, &proto.ServicePort{
			Name: port.Name, Protocol: string(port.Protocol), Port: port.Port, NodePort: port.NodePort, TargetPort: port.TargetPort.IntVal,
		})
	}
	if config := spec.SessionAffinityConfig; spec.SessionAffinity == corev1.ServiceAffinityClientIP && config != nil && config.ClientIP != nil {
		row.AffinitySeconds = ptr.Deref(config.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	return rows{subject.String(): &proto.Entry{Value: &proto.Entry_Service{Service: row}}}
}

// endpoints leaves out those on silent nodes, unless that would leave none.
func endpoints(r *view.Reader, service *corev1.Service) []*proto.Endpoint {
	byIP := map[string]*proto.Endpoint{}
	selector := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, service.Namespace, selector) {
		if slice.AddressType == discoveryv1.AddressTypeIPv4 {
			addSlice(byIP, slice)
		}
	}
	var all, heard []*proto.Endpoint
	for _, ip := range slices.Sorted(maps.Keys(byIP)) {
		all = append(all, byIP[ip])
		if view.Get[*reports.Silence](r, "", byIP[ip].GetNode()) == nil {
			heard = append(heard, byIP[ip])
		}
	}
	if len(heard) == 0 {
		return all
	}
	return heard
}

// addSlice merges by address, because an endpoint's ports can be spread over several slices.
func addSlice(byIP map[string]*proto.Endpoint, slice *discoveryv1.EndpointSlice) {
	for _, endpoint := range slice.Endpoints {
		ready := ptr.Deref(endpoint.Conditions.Ready, true)
		draining := ptr.Deref(endpoint.Conditions.Serving, true) && ptr.Deref(endpoint.Conditions.Terminating, false)
		if len(endpoint.Addresses) == 0 || !ready && !draining {
			continue
		}
		ip := endpoint.Addresses[0]
		if byIP[ip] == nil {
			byIP[ip] = &proto.Endpoint{
				Ip: ip, Hostname: ptr.Deref(endpoint.Hostname, ""), Node: ptr.Deref(endpoint.NodeName, ""),
				Ports: map[string]int32{}, Terminating: !ready,
			}
		}
		for _, port := range slice.Ports {
			if port.Port != nil {
				byIP[ip].Ports[ptr.Deref(port.Name, "")] = *port.Port
			}
		}
	}
}
