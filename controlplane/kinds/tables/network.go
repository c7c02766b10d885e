package tables

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

// Services is the table of Services.
func Services() Table[*corev1.Service] {
	return aged(
		text("Type", func(s *corev1.Service) corev1.ServiceType { return s.Spec.Type }),
		text("Cluster-IP", func(s *corev1.Service) string { return orNone(s.Spec.ClusterIP) }),
		text("External-IP", externalAddresses),
		text("Port(s)", func(s *corev1.Service) string { return orNone(joined(s.Spec.Ports, servicePort)) }),
		text("Selector", func(s *corev1.Service) string { return labels.FormatLabels(s.Spec.Selector) }).wide(),
	)
}

func externalAddresses(service *corev1.Service) string {
	switch service.Spec.Type {
	case corev1.ServiceTypeExternalName:
		return service.Spec.ExternalName
	case corev1.ServiceTypeLoadBalancer:
		var addresses []string
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, cmp.Or(ingress.IP, ingress.Hostname))
		}
		slices.Sort(addresses)
		return cmp.Or(strings.Join(append(addresses, service.Spec.ExternalIPs...), ","), "<pending>")
	}
	return orNone(strings.Join(service.Spec.ExternalIPs, ","))
}

func servicePort(port corev1.ServicePort) string {
	if port.NodePort != 0 {
		return fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
	}
	return fmt.Sprintf("%d/%s", port.Port, port.Protocol)
}

// Endpoints is the table of Endpoints.
func Endpoints() Table[*corev1.Endpoints] {
	return aged(text("Endpoints", func(endpoints *corev1.Endpoints) string {
		if len(endpoints.Subsets) == 0 {
			return none
		}
		var list shortList
		for _, subset := range endpoints.Subsets {
			if len(subset.Ports) == 0 {
				for _, address := range subset.Addresses {
					list.add(address.IP)
				}
			}
			for _, port := range subset.Ports {
				for _, address := range subset.Addresses {
					list.add(net.JoinHostPort(address.IP, strconv.Itoa(int(port.Port))))
				}
			}
		}
		return list.String()
	}))
}

// EndpointSlices is the table of EndpointSlices.
func EndpointSlices() Table[*discoveryv1.EndpointSlice] {
	return aged(
		text("AddressType", func(s *discoveryv1.EndpointSlice) discoveryv1.AddressType { return s.AddressType }),
		text("Ports", func(s *discoveryv1.EndpointSlice) string {
			var list shortList
			for _, port := range s.Ports {
				if port.Port != nil {
					list.add(strconv.Itoa(int(*port.Port)))
				} else {
					list.add(ptr.Deref(port.Name, "*"))
				}
			}
			return cmp.Or(list.String(), unset)
		}),
		text("Endpoints", func(s *discoveryv1.EndpointSlice) string {
			var list shortList
			for _, endpoint := range s.Endpoints {
				for _, address := range endpoint.Addresses {
					list.add(address)
				}
			}
			return cmp.Or(list.String(), unset)
		}),
	)
}

// A shortList shows its first three items and counts the rest.
type shortList struct {
	shown []string
	more  int
}

func (l *shortList) add(item string) {
	if len(l.shown) < 3 {
		l.shown = append(l.shown, item)
	} else {
		l.more++
	}
}

func (l *shortList) String() string {
	if l.more > 0 {
		return fmt.Sprintf("%s + %d more...", strings.Join(l.shown, ","), l.more)
	}
	return strings.Join(l.shown, ",")
}
