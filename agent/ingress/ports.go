package ingress

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/portholder"
	"coracle/internal/ingressport"
)

// ports decides which ports the proxy may have, and reports how it fares with them.
type ports struct {
	node   netip.Addr
	report func(corev1.NodeCondition)
	// yielded names the pod that asked for a port, and causes says why the proxy could not get one.
	yielded, causes map[uint32]string
}

// yieldTo leaves a port to a pod that names it, since that pod can run no other way and the other nodes still serve.
func (p *ports) yieldTo(pods map[types.UID]assignment.Assignment) {
	p.yielded = map[uint32]string{}
	for assigned := range maps.Values(pods) {
		pod := assigned.Pod
		if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
			continue
		}
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			for _, port := range container.Ports {
				ours := pod.Spec.HostNetwork || slices.Contains([]string{"", "0.0.0.0", p.node.String()}, port.HostIP)
				if port.HostPort != 0 && port.Protocol == corev1.ProtocolTCP && ours {
					p.yielded[uint32(port.HostPort)] = pod.Namespace + "/" + pod.Name
				}
			}
		}
	}
}

func (p *ports) wanted() (numbers []uint32) {
	for _, port := range ingressport.All {
		if p.yielded[uint32(port)] == "" {
			numbers = append(numbers, uint32(port))
		}
	}
	return numbers
}

func (p *ports) blocked() bool { return len(p.causes) > 0 }

func (p *ports) tell(failures map[uint32]string) {
	known := p.causes
	p.causes = map[uint32]string{}
	for _, port := range ingressport.All {
		number := uint32(port)
		switch {
		case p.yielded[number] != "":
			p.set(port, corev1.ConditionFalse, "PortTaken", fmt.Sprintf("pod %s has it as a hostPort; give that pod another", p.yielded[number]))
		case failures[number] != "":
			if p.causes[number] = known[number]; known[number] == "" {
				p.causes[number] = causeOf(port, failures[number])
			}
			p.set(port, corev1.ConditionFalse, "PortTaken", p.causes[number])
		default:
			p.set(port, corev1.ConditionTrue, "Listening", "the built-in Ingress listens on it")
		}
	}
}

func causeOf(port ingressport.Port, failure string) string {
	if holder := portholder.Find("tcp", netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(port))); holder != "" {
		failure = holder + " holds it"
	}
	return failure + "; the Ingress takes the port once it is free"
}

func (p *ports) fail(cause error) {
	for _, port := range ingressport.All {
		p.set(port, corev1.ConditionFalse, "ProxyDown", fmt.Sprintf("its proxy does not run (%v); see the agent's log", cause))
	}
}

func (p *ports) withdraw() {
	p.causes = nil
	for _, port := range ingressport.All {
		p.set(port, "", "", "")
	}
}

func (p *ports) set(port ingressport.Port, status corev1.ConditionStatus, reason, message string) {
	p.report(corev1.NodeCondition{Type: port.Condition(), Status: status, Reason: reason, Message: message})
}
