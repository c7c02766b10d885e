package isolation

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	netutils "k8s.io/utils/net"

	"coracle/agent/network/addressing"
)

// member is an address that policies can speak of: a pod's, a node's gateway, or a nameserver.
type member struct {
	ip netip.Addr
	// namespace is empty for what is no pod, and for a pod that nothing is known of.
	namespace string
	labels    labels.Set
	ports     map[string]int32
	// node is the address of the node that has this gateway.
	node      netip.Addr
	servesDNS bool
}

// group fills a set. Policies that ask for the same members share one.
type group struct {
	set Set
	// holds gets the labels of the member's namespace, which are nil until they are known.
	holds func(m *member, namespace labels.Set) bool
	// port is the key of a named port, whose number goes with the address.
	port string
}

func (g group) elementOf(m *member) Element {
	return Element{Set: g.set, IP: m.ip, Port: uint16(m.ports[g.port])}
}

// nameFor keeps users' text out of the kernel, and gives equal things one name.
func nameFor(kind string, content ...any) string {
	sum := sha256.Sum256(fmt.Appendln(nil, content...))
	return fmt.Sprintf("%s-%x", kind, sum[:12])
}

var nameservers = group{set: Set{Name: "nameservers"}, holds: func(m *member, _ labels.Set) bool { return m.servesDNS }}

// podsOf returns the pods that a peer of a policy in the home namespace selects.
func podsOf(peer networkingv1.NetworkPolicyPeer, home string) group {
	pods := selectorOf(peer.PodSelector)
	if peer.NamespaceSelector == nil {
		return group{set: Set{Name: nameFor("pods", home, pods)}, holds: func(m *member, _ labels.Set) bool {
			return m.namespace == home && pods.Matches(m.labels)
		}}
	}
	namespaces := selectorOf(peer.NamespaceSelector)
	return group{set: Set{Name: nameFor("pods", "/", namespaces, "/", pods)}, holds: func(m *member, namespace labels.Set) bool {
		return m.namespace != "" && (namespace != nil || namespaces.Empty()) && namespaces.Matches(namespace) && pods.Matches(m.labels)
	}}
}

func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	if selector == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		// The server refuses such a selector. No label has an empty name.
		return labels.SelectorFromValidatedSet(labels.Set{"": ""})
	}
	return parsed
}

func portNamed(key string) group {
	return group{set: Set{nameFor("port", key), AddressesAndPorts}, port: key, holds: func(m *member, _ labels.Set) bool { return m.ports[key] != 0 }}
}

// gatewaysIn returns the gateways of the nodes in some ranges: a node speaks to pods from its gateway.
func gatewaysIn(spans []span) group {
	return group{set: Set{Name: nameFor("gateways", spans)}, holds: func(m *member, _ labels.Set) bool { return m.node.IsValid() && covers(spans, m.node) }}
}

// span is a range of addresses, with both of its ends.
type span struct{ First, Last netip.Addr }

func covers(spans []span, ip netip.Addr) bool {
	return slices.ContainsFunc(spans, func(s span) bool { return !ip.Less(s.First) && !s.Last.Less(ip) })
}

// spansOf returns what is left of a block without its exceptions. An IPv6 block has nothing.
func spansOf(block *networkingv1.IPBlock) (spans []span) {
	whole := spansOfRanges(block.CIDR)
	if len(whole) == 0 {
		return nil
	}
	rest := whole[0]
	for _, hole := range spansOfRanges(block.Except...) {
		if rest.First.Less(hole.First) {
			spans = append(spans, span{rest.First, hole.First.Prev()})
		}
		if !hole.Last.Less(rest.Last) {
			return spans
		}
		if !hole.Last.Less(rest.First) {
			rest.First = hole.Last.Next()
		}
	}
	return append(spans, rest)
}

// spansOfRanges returns the IPv4 ones in order. It reads leading zeros and host bits as the API does.
func spansOfRanges(ranges ...string) (spans []span) {
	for _, text := range ranges {
		if _, network, err := netutils.ParseCIDRSloppy(text); err == nil && len(network.Mask) == 4 {
			prefix := addressing.Prefix(network)
			spans = append(spans, span{prefix.Addr(), addressing.Last(prefix)})
		}
	}
	slices.SortFunc(spans, func(a, b span) int { return a.First.Compare(b.First) })
	return spans
}
