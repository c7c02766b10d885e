// Package addressing says what each of a node's addresses and links is for and
// what it is called. It does no I/O.
package addressing

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"

	"coracle/proto"
)

const (
	// LinkPrefix begins the name of every link of ours.
	LinkPrefix = "coracle"
	// PodLinkPrefix begins the name of the host's end of a pod's link.
	PodLinkPrefix = LinkPrefix + "p"
	// TunnelLink carries pod traffic to the nodes of other subnets, by VXLAN.
	TunnelLink = LinkPrefix + "-vxlan"
	TunnelPort = 4789
	TunnelVNI  = 244
	// TunnelOverhead is what VXLAN adds to a packet, in bytes.
	TunnelOverhead = 50
	// RouteProtocol marks our routes among the host's.
	RouteProtocol = 244
	DNSPort       = 53
)

// Plan holds a node's address and ranges.
type Plan struct {
	Node netip.Addr
	// Pods is this node's share of Cluster.
	Pods, Cluster, Services netip.Prefix
}

// NewPlan checks the server's settings.
func NewPlan(node netip.Addr, settings *proto.Settings) (Plan, error) {
	plan := Plan{Node: node.Unmap()}
	if !plan.Node.Is4() {
		return Plan{}, fmt.Errorf("node address %s is not IPv4; reach the server by an IPv4 address", node)
	}
	for _, r := range []struct {
		into       *netip.Prefix
		what, text string
	}{
		{&plan.Pods, "node's pod range", settings.GetPodRange()},
		{&plan.Cluster, "pod range", settings.GetClusterPodRange()},
		{&plan.Services, "Service range", settings.GetServiceRange()},
	} {
		prefix, err := netip.ParsePrefix(r.text)
		if err != nil || !prefix.Addr().Is4() || prefix.Bits() < 8 || prefix.Bits() > 28 {
			return Plan{}, fmt.Errorf("%s %q is not an IPv4 range from /8 to /28; correct it on the server", r.what, r.text)
		}
		*r.into = prefix.Masked()
	}
	if !Within(plan.Pods, plan.Cluster) {
		return Plan{}, fmt.Errorf("node's pod range %s is outside the cluster's, %s; delete the node and join it again", plan.Pods, plan.Cluster)
	}
	if plan.Cluster.Overlaps(plan.Services) {
		return Plan{}, fmt.Errorf("pod range %s overlaps Service range %s; change one on the server", plan.Cluster, plan.Services)
	}
	return plan, nil
}

// Within says whether all of inner lies in outer.
func Within(inner, outer netip.Prefix) bool {
	return inner.Bits() >= outer.Bits() && outer.Contains(inner.Addr())
}

// GatewayOf returns the address that a node has in its own pod range.
func GatewayOf(pods netip.Prefix) netip.Addr { return pods.Addr().Next() }

// Gateway is the pods' router, and the node's source address towards any pod.
func (p Plan) Gateway() netip.Addr { return GatewayOf(p.Pods) }

// DNS is the first nameserver, such as 10.96.0.10. Every node has this address.
func (p Plan) DNS() netip.Addr { return fromNumber(number(p.Services.Addr()) + 10) }

// SpareDNS is the second nameserver, such as 10.244.1.254. It leads to other nodes.
func (p Plan) SpareDNS() netip.Addr { return Last(p.Pods).Prev() }

// PodIPs returns the addresses that pods may have.
func (p Plan) PodIPs() []netip.Addr {
	var ips []netip.Addr
	for ip := p.Gateway().Next(); ip != p.SpareDNS(); ip = ip.Next() {
		ips = append(ips, ip)
	}
	return ips
}

// Last returns the highest address of an IPv4 range.
func Last(prefix netip.Prefix) netip.Addr {
	return fromNumber(number(prefix.Addr()) | ^uint32(0)>>prefix.Bits())
}

// Distance counts the addresses from one up to another, going round after the last.
func Distance(from, to netip.Addr) uint32 { return number(to) - number(from) }

// PodLink names the host's end of a pod's link.
func PodLink(ip netip.Addr) string { return fmt.Sprintf("%s%x", PodLinkPrefix, ip.AsSlice()[1:]) }

// MAC derives a link's hardware address from its IP address, so that no one has to ask for it.
func MAC(ip netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x0a, 0xc0}, ip.AsSlice()...)
}

// Single returns the range that holds only ip.
func Single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// IPNet converts a range for netlink.
func IPNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// Addr converts an address from netlink.
func Addr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// Prefix converts a range from netlink, keeping the host bits.
func Prefix(network *net.IPNet) netip.Prefix {
	bits, _ := network.Mask.Size()
	return netip.PrefixFrom(Addr(network.IP), bits)
}

func number(ip netip.Addr) uint32 { return binary.BigEndian.Uint32(ip.AsSlice()) }

func fromNumber(n uint32) netip.Addr {
	return netip.AddrFrom4([4]byte(binary.BigEndian.AppendUint32(nil, n)))
}
