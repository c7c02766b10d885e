package network_test

import (
	"math/rand/v2"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// model decides a connection straight from the API's reference. It shares no code with the agent.
type model struct {
	policies   map[string]*networkingv1.NetworkPolicy
	namespaces map[string]map[string]string
}

// party is one end of a connection: a pod, or only addresses.
type party struct {
	pod *corev1.Pod
	ips []netip.Addr
}

type port struct {
	protocol corev1.Protocol
	number   int32
}

func (m model) allows(from, to party, p port) bool {
	return from.pod != nil && from.pod == to.pod ||
		m.permits(networkingv1.PolicyTypeEgress, from.pod, to, to.pod, p) && m.permits(networkingv1.PolicyTypeIngress, to.pod, from, to.pod, p)
}

func (m model) permits(direction networkingv1.PolicyType, subject *corev1.Pod, other party, server *corev1.Pod, p port) bool {
	isolated := false
	for _, policy := range m.policies {
		if subject == nil || policy.Namespace != subject.Namespace || !selects(&policy.Spec.PodSelector, subject.Labels) || !slices.Contains(policy.Spec.PolicyTypes, direction) {
			continue
		}
		isolated = true
		rules := policy.Spec.Egress
		if direction == networkingv1.PolicyTypeIngress {
			rules = nil
			for _, rule := range policy.Spec.Ingress {
				rules = append(rules, networkingv1.NetworkPolicyEgressRule{To: rule.From, Ports: rule.Ports})
			}
		}
		for _, rule := range rules {
			if noneOrAny(rule.To, func(peer networkingv1.NetworkPolicyPeer) bool { return m.isPeer(peer, policy.Namespace, other) }) &&
				noneOrAny(rule.Ports, func(listed networkingv1.NetworkPolicyPort) bool { return isPort(listed, server, p) }) {
				return true
			}
		}
	}
	return !isolated
}

func noneOrAny[T any](items []T, fits func(T) bool) bool {
	return len(items) == 0 || slices.ContainsFunc(items, fits)
}

func (m model) isPeer(peer networkingv1.NetworkPolicyPeer, home string, other party) bool {
	switch {
	case peer.IPBlock != nil:
		return slices.ContainsFunc(other.ips, func(ip netip.Addr) bool {
			holds := func(block string) bool { return netip.MustParsePrefix(block).Contains(ip) }
			return holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds)
		})
	case other.pod == nil || peer.PodSelector != nil && !selects(peer.PodSelector, other.pod.Labels):
		return false
	case peer.NamespaceSelector == nil:
		return other.pod.Namespace == home
	}
	return selects(peer.NamespaceSelector, m.namespaces[other.pod.Namespace])
}

func isPort(listed networkingv1.NetworkPolicyPort, server *corev1.Pod, p port) bool {
	switch {
	case *listed.Protocol != p.protocol:
		return false
	case listed.Port == nil:
		return true
	case listed.Port.Type == intstr.String:
		return server != nil && slices.Contains(server.Spec.Containers[0].Ports, corev1.ContainerPort{Name: listed.Port.StrVal, Protocol: p.protocol, ContainerPort: p.number})
	case listed.EndPort != nil:
		return listed.Port.IntVal <= p.number && p.number <= *listed.EndPort
	}
	return listed.Port.IntVal == p.number
}

func selects(selector *metav1.LabelSelector, labels map[string]string) bool {
	for key, value := range selector.MatchLabels {
		if labels[key] != value {
			return false
		}
	}
	return !slices.ContainsFunc(selector.MatchExpressions, func(e metav1.LabelSelectorRequirement) bool {
		value, has := labels[e.Key]
		in := slices.Contains(e.Values, value)
		return !map[metav1.LabelSelectorOperator]bool{"In": in, "NotIn": !in, "Exists": has, "DoesNotExist": !has}[e.Operator]
	})
}

var (
	namespaceNames = []string{"default", "shop", "kube-system"}
	protocolNames  = []corev1.Protocol{corev1.ProtocolTCP, corev1.ProtocolUDP, corev1.ProtocolSCTP}
	portNumbers    = []int32{8080, 8081, 9000}
	portNames      = []string{"http", "admin"}
)

// dice draws from so few values that selectors, ports and ranges often match.
type dice struct{ *rand.Rand }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func some[T any](d dice, most int, draw func() T) (items []T) {
	for range d.IntN(most + 1) {
		items = append(items, draw())
	}
	return items
}

func (d dice) labels() map[string]string {
	labels := map[string]string{}
	for range d.IntN(4) {
		labels[pick(d, "app", "tier")] = pick(d, "a", "b")
	}
	return labels
}

func (d dice) selector() *metav1.LabelSelector {
	key, value := pick(d, "app", "tier"), pick(d, "a", "b")
	expression := func(operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
	}
	return pick(d, &metav1.LabelSelector{}, &metav1.LabelSelector{}, &metav1.LabelSelector{MatchLabels: map[string]string{key: value}},
		expression("In", value, "c"), expression("NotIn", value), expression("Exists"), expression("DoesNotExist"))
}

func (d dice) block() *networkingv1.IPBlock {
	whole := pick(d, "0.0.0.0/0", "10.244.0.0/16", "10.244.2.0/24", "192.168.0.0/16", "192.168.1.254/32", "::/0")
	block := &networkingv1.IPBlock{CIDR: whole}
	for range d.IntN(5) {
		hole := netip.MustParsePrefix(pick(d, "0.0.0.0/1", "10.244.0.0/22", "10.244.2.128/25", "10.244.1.0/24", "192.168.1.0/24", "192.168.1.2/32", "192.0.0.0/2"))
		if outer := netip.MustParsePrefix(whole); outer.Contains(hole.Addr()) && outer.Bits() < hole.Bits() {
			block.Except = append(block.Except, hole.String())
		}
	}
	return block
}

func (d dice) peer() networkingv1.NetworkPolicyPeer {
	return pick(d, []networkingv1.NetworkPolicyPeer{
		{PodSelector: d.selector()}, {NamespaceSelector: d.selector()}, {PodSelector: d.selector(), NamespaceSelector: d.selector()}, {IPBlock: d.block()},
	}...)
}

func (d dice) port() networkingv1.NetworkPolicyPort {
	p := pick(d, []networkingv1.NetworkPolicyPort{
		{}, {Port: new(intstr.FromInt32(pick[int32](d, 53, 8080, 8081)))}, {Port: new(intstr.FromString(pick(d, "http", "admin", "dns")))},
		{Port: new(intstr.FromInt32(pick[int32](d, 1, 8080, 8081))), EndPort: new(pick[int32](d, 8081, 8999, 65535))},
	}...)
	p.Protocol = new(pick(d, protocolNames...))
	return p
}

func (d dice) policy() *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: pick(d, namespaceNames...)}, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: *d.selector(),
		PolicyTypes: pick(d, [][]networkingv1.PolicyType{{"Ingress"}, {"Egress"}, {"Ingress", "Egress"}}...),
		Ingress: some(d, 3, func() networkingv1.NetworkPolicyIngressRule {
			return networkingv1.NetworkPolicyIngressRule{From: some(d, 3, d.peer), Ports: some(d, 3, d.port)}
		}),
		Egress: some(d, 3, func() networkingv1.NetworkPolicyEgressRule {
			return networkingv1.NetworkPolicyEgressRule{To: some(d, 3, d.peer), Ports: some(d, 3, d.port)}
		}),
	}}
}

func (d dice) pod() *corev1.Pod {
	var ports []corev1.ContainerPort
	for _, name := range portNames {
		ports = append(ports, corev1.ContainerPort{Name: name, Protocol: pick(d, protocolNames...), ContainerPort: pick(d, portNumbers...)})
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: pick(d, namespaceNames...), Labels: d.labels()},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: ports}}},
	}
}
