package validation

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// MaxSliceEndpoints is how many endpoints one EndpointSlice holds.
const MaxSliceEndpoints = 1000

// Endpoints checks an Endpoints object.
func Endpoints(endpoints, _ *corev1.Endpoints) (errs field.ErrorList) {
	each(root(&errs).at("subsets"), endpoints.Subsets, func(p place, subset *corev1.EndpointSubset) {
		p.requiredIf(len(subset.Addresses)+len(subset.NotReadyAddresses) == 0, "must specify `addresses` or `notReadyAddresses`")
		each(p.at("addresses"), subset.Addresses, endpointAddress)
		each(p.at("notReadyAddresses"), subset.NotReadyAddresses, endpointAddress)
		names := sets.Set[string]{}
		each(p.at("ports"), subset.Ports, func(p place, port *corev1.EndpointPort) {
			portName(p.at("name"), port.Name, len(subset.Ports), names)
			p.at("port").port(port.Port)
			protocol(p.at("protocol"), port.Protocol)
		})
	})
	return errs
}

func endpointAddress(p place, address *corev1.EndpointAddress) {
	p.at("ip").routableIP(address.IP)
	p.at("hostname").mayBe(address.Hostname, dnsLabel)
}

// EndpointSlice checks a slice.
func EndpointSlice(slice, old *discoveryv1.EndpointSlice) (errs field.ErrorList) {
	p := root(&errs)
	oneOf(p.at("addressType"), slice.AddressType, discoveryv1.AddressTypeFQDN, discoveryv1.AddressTypeIPv4, discoveryv1.AddressTypeIPv6)
	if old != nil {
		p.at("addressType").immutable(slice.AddressType, old.AddressType)
	}
	p.at("endpoints").atMost(len(slice.Endpoints), MaxSliceEndpoints)
	each(p.at("endpoints"), slice.Endpoints, func(p place, endpoint *discoveryv1.Endpoint) {
		p.at("addresses").requiredIf(len(endpoint.Addresses) == 0, "must contain at least 1 address")
		p.at("hostname").mayBe(ptr.Deref(endpoint.Hostname, ""), dnsLabel)
		each(p.at("addresses"), endpoint.Addresses, func(p place, address *string) {
			if slice.AddressType != discoveryv1.AddressTypeFQDN {
				p.routableIP(*address)
				p.invalidIf(strings.Contains(*address, ":") != (slice.AddressType == discoveryv1.AddressTypeIPv6), *address,
					"must be an "+string(slice.AddressType)+" address")
			}
		})
	})
	names := sets.Set[string]{}
	each(p.at("ports"), slice.Ports, func(p place, port *discoveryv1.EndpointPort) {
		p.at("name").mayBe(ptr.Deref(port.Name, ""), dnsLabel)
		unique(p.at("name"), names, ptr.Deref(port.Name, ""))
		between(p.at("port"), port.Port, 0, 65535)
		protocol(p.at("protocol"), ptr.Deref(port.Protocol, ""))
	})
	return errs
}
