package validation

import (
	"net"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	netutils "k8s.io/utils/net"
)

// maxPolicyTerms bounds a policy's rules, peers, exceptions and ports together, as every node makes a rule of each.
const maxPolicyTerms = 10_000

// NetworkPolicy checks a policy.
func NetworkPolicy(policy, _ *networkingv1.NetworkPolicy) (errs field.ErrorList) {
	p, spec, terms := root(&errs).at("spec"), &policy.Spec, 0
	p.at("podSelector").selector(&spec.PodSelector)
	eachPolicyRule(p, spec, func(p place, port *networkingv1.NetworkPolicyPort) {
		terms++
		policyPort(p, port)
	}, func(p place, peer *networkingv1.NetworkPolicyPeer) {
		if terms++; peer.IPBlock != nil {
			terms += len(peer.IPBlock.Except)
		}
		policyPeer(p, peer)
	})
	p.atMost(terms+len(spec.Ingress)+len(spec.Egress), maxPolicyTerms)
	if len(spec.PolicyTypes) > 2 {
		p.at("policyTypes").invalid(spec.PolicyTypes, "may not specify more than two policyTypes")
		return errs
	}
	each(p.at("policyTypes"), spec.PolicyTypes, func(p place, direction *networkingv1.PolicyType) {
		oneOf(p, *direction, networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress)
	})
	return errs
}

func eachPolicyRule(p place, spec *networkingv1.NetworkPolicySpec, port func(place, *networkingv1.NetworkPolicyPort), peer func(place, *networkingv1.NetworkPolicyPeer)) {
	each(p.at("ingress"), spec.Ingress, func(p place, rule *networkingv1.NetworkPolicyIngressRule) {
		each(p.at("ports"), rule.Ports, port)
		each(p.at("from"), rule.From, peer)
	})
	each(p.at("egress"), spec.Egress, func(p place, rule *networkingv1.NetworkPolicyEgressRule) {
		each(p.at("ports"), rule.Ports, port)
		each(p.at("to"), rule.To, peer)
	})
}

func policyPort(p place, port *networkingv1.NetworkPolicyPort) {
	mayBeOneOf(p.at("protocol"), port.Protocol, corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP)
	if port.Port != nil {
		portOrName(p.at("port"), *port.Port)
	}
	switch end := p.at("endPort"); {
	case port.EndPort == nil:
	case port.Port == nil:
		end.invalid(*port.EndPort, "may not be specified when `port` is not specified")
	case port.Port.Type == intstr.String:
		end.invalid(*port.EndPort, "may not be specified when `port` is non-numeric")
	default:
		end.invalidIf(*port.EndPort < port.Port.IntVal, port.Port.IntVal, "must be greater than or equal to `port`")
		end.port(*port.EndPort)
	}
}

func policyPeer(p place, peer *networkingv1.NetworkPolicyPeer) {
	p.at("podSelector").selector(peer.PodSelector)
	p.at("namespaceSelector").selector(peer.NamespaceSelector)
	ifSet(p.at("ipBlock"), peer.IPBlock, ipBlock)
	selects := peer.PodSelector != nil || peer.NamespaceSelector != nil
	p.requiredIf(!selects && peer.IPBlock == nil, "must specify a peer")
	p.forbiddenIf(selects && peer.IPBlock != nil, "may not specify both ipBlock and another peer")
}

func ipBlock(p place, block *networkingv1.IPBlock) {
	if !p.at("cidr").present(block.CIDR) {
		return
	}
	whole := p.at("cidr").looseCIDR(block.CIDR)
	if whole == nil {
		return
	}
	wholeBits, _ := whole.Mask.Size()
	each(p.at("except"), block.Except, func(p place, text *string) {
		if part := p.looseCIDR(*text); part != nil {
			bits, _ := part.Mask.Size()
			p.invalidIf(!whole.Contains(part.IP) || bits <= wholeBits, *text, "must be a strict subset of `cidr`")
		}
	})
}

// looseCIDR takes host bits and leading zeros, which only get a warning. It returns nil for a malformed range.
func (p place) looseCIDR(text string) *net.IPNet {
	p.add(forms.IsValidCIDRForLegacyField(p.path, text, false, nil)...)
	_, block, _ := netutils.ParseCIDRSloppy(text)
	return block
}

func networkPolicyWarnings(p place, spec *networkingv1.NetworkPolicySpec) {
	doubt := func(p place, text *string) {
		for _, line := range forms.GetWarningsForCIDR(p.path, *text) {
			p.warn(strings.TrimPrefix(line, p.path.String()+": "))
		}
	}
	eachPolicyRule(p, spec, func(place, *networkingv1.NetworkPolicyPort) {}, func(p place, peer *networkingv1.NetworkPolicyPeer) {
		if block := peer.IPBlock; block != nil {
			doubt(p.at("ipBlock", "cidr"), &block.CIDR)
			each(p.at("ipBlock", "except"), block.Except, doubt)
		}
	})
}
