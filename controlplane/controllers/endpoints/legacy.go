package endpoints

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	netutils "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"coracle/controlplane/plan"
)

type (
	legacyEndpoints = corev1.Endpoints
	legacySubset    = corev1.EndpointSubset
	legacyAddress   = corev1.EndpointAddress
	legacyPort      = corev1.EndpointPort
)

// maxLegacyAddresses bounds the one object; slices hold any number.
const maxLegacyAddresses = 1000

func legacyWrites(service *corev1.Service, stored *legacyEndpoints, backends groups) []plan.Write {
	wanted, verb := &legacyEndpoints{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}, plan.Create
	if stored != nil {
		wanted.ObjectMeta, verb = *stored.ObjectMeta.DeepCopy(), plan.Update
	}
	wanted.Labels = labelsOf(service)
	wanted.Labels[legacyManagerLabel] = legacyManager
	delete(wanted.Annotations, corev1.EndpointsOverCapacity)
	room := maxLegacyAddresses
	for _, key := range slices.Sorted(maps.Keys(backends)) {
		if len(backends[key].ports) == 0 && len(service.Spec.Ports) > 0 {
			continue
		}
		subset := subsetOf(backends[key])
		for _, addresses := range []*[]legacyAddress{&subset.Addresses, &subset.NotReadyAddresses} {
			if len(*addresses) > room {
				*addresses = (*addresses)[:room]
				metav1.SetMetaDataAnnotation(&wanted.ObjectMeta, corev1.EndpointsOverCapacity, "truncated")
			}
			room -= len(*addresses)
		}
		if len(subset.Addresses)+len(subset.NotReadyAddresses) > 0 {
			wanted.Subsets = append(wanted.Subsets, subset)
		}
	}
	if stored != nil && maps.Equal(wanted.Labels, stored.Labels) && maps.Equal(wanted.Annotations, stored.Annotations) &&
		equality.Semantic.DeepEqual(wanted.Subsets, stored.Subsets) {
		return nil
	}
	return []plan.Write{{Verb: verb, Object: wanted.DeepCopy(), Failed: plan.Warning(service, "FailedToUpdateEndpoint", "{error}")}}
}

func subsetOf(g *group) (subset legacySubset) {
	for _, port := range g.ports {
		subset.Ports = append(subset.Ports, legacyPort{Name: *port.Name, Port: *port.Port, Protocol: *port.Protocol, AppProtocol: port.AppProtocol})
	}
	for _, endpoint := range g.endpoints {
		address := legacyAddress{
			IP: endpoint.Addresses[0], Hostname: ptr.Deref(endpoint.Hostname, ""), NodeName: endpoint.NodeName, TargetRef: endpoint.TargetRef,
		}
		if *endpoint.Conditions.Ready {
			subset.Addresses = append(subset.Addresses, address)
		} else if !*endpoint.Conditions.Terminating {
			subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
		}
	}
	return subset
}

func mirrored(legacy *legacyEndpoints) groups {
	found := groups{}
	for _, subset := range legacy.Subsets {
		var ports []discoveryv1.EndpointPort
		for _, port := range subset.Ports {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol, AppProtocol: port.AppProtocol})
		}
		for i, address := range slices.Concat(subset.Addresses, subset.NotReadyAddresses) {
			endpoint := discoveryv1.Endpoint{
				Addresses: []string{address.IP}, NodeName: address.NodeName, TargetRef: address.TargetRef,
				Conditions: discoveryv1.EndpointConditions{Ready: new(i < len(subset.Addresses))},
			}
			if address.Hostname != "" {
				endpoint.Hostname = &address.Hostname
			}
			family := discoveryv1.AddressTypeIPv4
			if netutils.IsIPv6String(address.IP) {
				family = discoveryv1.AddressTypeIPv6
			}
			found.add(family, ports, endpoint)
		}
	}
	return found
}
