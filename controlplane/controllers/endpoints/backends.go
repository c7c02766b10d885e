package endpoints

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/view"
	"coracle/internal/sidecars"
)

// group is the endpoints that may share a slice: one family, the same ports.
type group struct {
	family    discoveryv1.AddressType
	ports     []discoveryv1.EndpointPort
	endpoints []discoveryv1.Endpoint
}

func groupKey(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort) string {
	key := []byte(family)
	for _, port := range ports {
		key = fmt.Appendf(key, " %q %d %s %q",
			ptr.Deref(port.Name, ""), ptr.Deref(port.Port, 0), ptr.Deref(port.Protocol, ""), ptr.Deref(port.AppProtocol, ""))
	}
	return string(key)
}

// groups are indexed by groupKey.
type groups map[string]*group

func (g groups) add(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort, endpoints ...discoveryv1.Endpoint) {
	key := groupKey(family, ports)
	if g[key] == nil {
		g[key] = &group{family: family, ports: ports}
	}
	g[key].endpoints = append(g[key].endpoints, endpoints...)
}

func backendsOf(r *view.Reader, service *corev1.Service) groups {
	found := groups{}
	for _, pod := range view.Matching[*corev1.Pod](r, service.Namespace, labels.SelectorFromValidatedSet(service.Spec.Selector)) {
		if pod.Status.PodIP != "" && !podstate.Finished(pod) {
			found.add(discoveryv1.AddressTypeIPv4, portsOf(service, pod), endpointOf(r, service, pod))
		}
	}
	if len(found) == 0 { // an empty slice tells "no pods" from "not looked at yet"
		found.add(discoveryv1.AddressTypeIPv4, nil)
	}
	return found
}

func endpointOf(r *view.Reader, service *corev1.Service, pod *corev1.Pod) discoveryv1.Endpoint {
	serving, terminating := podstate.Ready(pod), pod.DeletionTimestamp != nil
	endpoint := discoveryv1.Endpoint{
		Addresses: []string{pod.Status.PodIP},
		Conditions: discoveryv1.EndpointConditions{
			Ready: new(service.Spec.PublishNotReadyAddresses || serving && !terminating), Serving: &serving, Terminating: &terminating,
		},
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
		endpoint.Hostname = new(pod.Spec.Hostname)
	}
	if pod.Spec.NodeName != "" {
		endpoint.NodeName = new(pod.Spec.NodeName)
	}
	if node := view.Get[*corev1.Node](r, "", pod.Spec.NodeName); node != nil && node.Labels[corev1.LabelTopologyZone] != "" {
		endpoint.Zone = new(node.Labels[corev1.LabelTopologyZone])
	}
	return endpoint
}

// portsOf leaves out a port whose target the pod does not name.
func portsOf(service *corev1.Service, pod *corev1.Pod) (ports []discoveryv1.EndpointPort) {
	for _, port := range service.Spec.Ports {
		if number := targetOf(port, pod); number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &number, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func targetOf(port corev1.ServicePort, pod *corev1.Pod) int32 {
	if port.TargetPort.Type == intstr.Int {
		return cmp.Or(port.TargetPort.IntVal, port.Port)
	}
	for _, container := range sidecars.AndMain(pod) {
		for _, declared := range container.Ports {
			if declared.Name == port.TargetPort.StrVal && declared.Protocol == port.Protocol {
				return declared.ContainerPort
			}
		}
	}
	return 0
}
