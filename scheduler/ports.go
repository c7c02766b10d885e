package scheduler

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/sidecars"
)

const everyAddress = "0.0.0.0"

// hostPortsOf lists the node's ports that the pod holds for as long as it runs.
func hostPortsOf(pod *corev1.Pod) (ports []corev1.ContainerPort) {
	for _, container := range sidecars.AndMain(pod) {
		for _, port := range container.Ports {
			if port.HostPort > 0 {
				port.HostIP, port.Protocol = cmp.Or(port.HostIP, everyAddress), cmp.Or(port.Protocol, corev1.ProtocolTCP)
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func portsFree(p *candidate, n *node) []string {
	for _, wanted := range p.ports {
		for _, t := range n.tenants {
			for _, held := range t.ports {
				overlap := wanted.HostIP == held.HostIP || wanted.HostIP == everyAddress || held.HostIP == everyAddress
				if overlap && wanted.HostPort == held.HostPort && wanted.Protocol == held.Protocol {
					return []string{"node(s) didn't have free ports for the requested pod ports"}
				}
			}
		}
	}
	return nil
}
