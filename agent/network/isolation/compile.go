package isolation

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/internal/namedports"
)

// kubeDNS is the pod that policies take the cluster's DNS for.
var kubeDNS = &member{namespace: metav1.NamespaceSystem, labels: labels.Set{"k8s-app": "kube-dns"}}

var kubeDNSPorts = map[corev1.Protocol]string{corev1.ProtocolUDP: "dns", corev1.ProtocolTCP: "dns-tcp"}

// selection is the pods that a policy isolates in one direction. All policies
// with that selection share a chain, so a pod's own chain stays short.
type selection struct {
	chain     string
	direction Set
	pods      labels.Selector
}

// policy is a NetworkPolicy as rules.
type policy struct {
	source     *networkingv1.NetworkPolicy
	selections []selection
	// allows holds what it adds to its selections' chains, and portChains the chains that those rules jump to.
	allows, portChains map[string][]Rule
	groups             []group
}

type compiler struct {
	*policy
	plan addressing.Plan
	// system holds the labels of kubeDNS's namespace.
	system labels.Set
}

func compile(source *networkingv1.NetworkPolicy, plan addressing.Plan, system labels.Set) *policy {
	c := compiler{&policy{source: source, allows: map[string][]Rule{}, portChains: map[string][]Rule{}}, plan, system}
	if slices.Contains(source.Spec.PolicyTypes, networkingv1.PolicyTypeIngress) {
		chain := c.isolate(Ingress)
		for _, rule := range source.Spec.Ingress {
			c.allow(chain, c.peers(rule.From, false), c.ports(rule.Ports))
		}
	}
	if slices.Contains(source.Spec.PolicyTypes, networkingv1.PolicyTypeEgress) {
		chain := c.isolate(Egress)
		for _, rule := range source.Spec.Egress {
			c.allow(chain, c.peers(rule.To, true), c.ports(rule.Ports))
			c.allowDNS(chain, rule)
		}
	}
	return c.policy
}

func (c compiler) isolate(direction Set) (chain string) {
	pods := selectorOf(&c.source.Spec.PodSelector)
	chain = nameFor(direction.Name, c.source.Namespace, pods)
	c.selections = append(c.selections, selection{chain, direction, pods})
	return chain
}

func (c compiler) use(g group) (set string) {
	c.groups = append(c.groups, g)
	return g.set.Name
}

// allow lets each of the peers use each of the ports, with no more rules than peers and ports together.
func (c compiler) allow(chain string, peers []Peers, ports []Ports) {
	uses := make([]Rule, len(ports))
	for i, port := range ports {
		uses[i].Ports = port
	}
	if len(peers) > 1 && len(ports) > 1 {
		name := nameFor("ports", ports)
		c.portChains[name], uses = uses, []Rule{{Jump: name}}
	}
	for _, peer := range peers {
		for _, rule := range uses {
			rule.Peers = peer
			c.allows[chain] = append(c.allows[chain], rule)
		}
	}
}

func (c compiler) peers(listed []networkingv1.NetworkPolicyPeer, areDestination bool) (all []Peers) {
	if len(listed) == 0 {
		return []Peers{{}}
	}
	var spans []span
	for _, peer := range listed {
		if peer.IPBlock != nil {
			spans = append(spans, spansOf(peer.IPBlock)...)
		} else {
			all = append(all, Peers{AreDestination: areDestination, Set: c.use(podsOf(peer, c.source.Namespace))})
		}
	}
	for _, s := range spans {
		all = append(all, Peers{AreDestination: areDestination, First: s.First, Last: s.Last})
	}
	if len(spans) > 0 && !areDestination {
		all = append(all, Peers{Set: c.use(gatewaysIn(spans))})
	}
	return all
}

func (c compiler) ports(listed []networkingv1.NetworkPolicyPort) (all []Ports) {
	if len(listed) == 0 {
		return []Ports{{}}
	}
	for _, port := range listed {
		ports := Ports{Protocol: balance.Protocols[string(protocolOf(port))]}
		switch {
		case port.Port == nil:
		case port.Port.Type == intstr.String:
			ports.Set = c.use(portNamed(namedports.Key(protocolOf(port), port.Port.StrVal)))
		default:
			ports.First, ports.Last = uint16(port.Port.IntVal), uint16(ptr.Deref(port.EndPort, port.Port.IntVal))
		}
		all = append(all, ports)
	}
	return all
}

func protocolOf(port networkingv1.NetworkPolicyPort) corev1.Protocol {
	return ptr.Deref(port.Protocol, corev1.ProtocolTCP)
}

// allowDNS opens the nameservers to a rule that would reach kubeDNS. They are
// addresses of nodes, so it never opens another port of theirs.
func (c compiler) allowDNS(chain string, rule networkingv1.NetworkPolicyEgressRule) {
	if len(rule.To) > 0 && !slices.ContainsFunc(rule.To, c.selectsDNS) {
		return
	}
	for _, protocol := range []corev1.Protocol{corev1.ProtocolUDP, corev1.ProtocolTCP} {
		if len(rule.Ports) == 0 || slices.ContainsFunc(rule.Ports, func(port networkingv1.NetworkPolicyPort) bool { return isDNSPort(port, protocol) }) {
			c.allow(chain,
				[]Peers{{AreDestination: true, Set: c.use(nameservers)}},
				[]Ports{{Protocol: balance.Protocols[string(protocol)], First: addressing.DNSPort, Last: addressing.DNSPort}})
		}
	}
}

func (c compiler) selectsDNS(peer networkingv1.NetworkPolicyPeer) bool {
	if peer.IPBlock == nil {
		return podsOf(peer, c.source.Namespace).holds(kubeDNS, c.system)
	}
	spans := spansOf(peer.IPBlock)
	return covers(spans, c.plan.DNS()) || covers(spans, c.plan.Gateway())
}

func isDNSPort(port networkingv1.NetworkPolicyPort, protocol corev1.Protocol) bool {
	switch {
	case protocolOf(port) != protocol:
		return false
	case port.Port == nil:
		return true
	case port.Port.Type == intstr.String:
		return port.Port.StrVal == kubeDNSPorts[protocol]
	}
	return port.Port.IntVal <= addressing.DNSPort && addressing.DNSPort <= ptr.Deref(port.EndPort, port.Port.IntVal)
}
