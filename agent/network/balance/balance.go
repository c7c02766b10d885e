// Package balance decides where a node sends the connections to each address
// and port of a Service. It does no I/O.
package balance

import (
	"cmp"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/proto"
)

// AnyLocal stands for every address of the node in a Key.
var AnyLocal = netip.IPv4Unspecified()

// Protocols holds the numbers of the protocols that the API names.
var Protocols = map[string]uint8{"": unix.IPPROTO_TCP, "TCP": unix.IPPROTO_TCP, "UDP": unix.IPPROTO_UDP, "SCTP": unix.IPPROTO_SCTP}

// Key is what a client connects to.
type Key struct {
	IP       netip.Addr
	Protocol uint8
	Port     uint16
}

// Kind ranks the frontends that claim one key: the lowest wins, so that an
// external IP cannot capture another Service's traffic.
type Kind int

// The kinds of frontend.
const (
	KindDNS Kind = iota
	KindClusterIP
	KindNodePort
	KindHostPort
	KindExternalIP
)

// Frontend is a key with where its connections go. With no backend, they are refused.
type Frontend struct {
	Key
	Kind     Kind
	Backends []netip.AddrPort
	// Local sends clients from outside the node to LocalBackends instead, which see their addresses.
	Local         bool
	LocalBackends []netip.AddrPort
	// AffinitySeconds is how long an idle client keeps its backend.
	AffinitySeconds uint32
	// Restricted admits only clients in Sources, which do not overlap.
	Restricted bool
	Sources    []netip.Prefix
}

// Serves says whether a client, on the node or not, may be sent to a backend. A nil frontend serves none.
func (f *Frontend) Serves(backend netip.AddrPort, clientOnNode bool) bool {
	if f != nil && f.Local && !clientOnNode {
		return slices.Contains(f.LocalBackends, backend)
	}
	return f != nil && slices.Contains(f.Backends, backend)
}

// OfService returns a Service's frontends on a node.
func OfService(s *proto.Service, node string) []Frontend {
	clusterIP, ok := ipv4(s.ClusterIp)
	if !ok {
		return nil
	}
	var frontends []Frontend
	for _, port := range s.Ports {
		protocol, ok := Protocols[port.Protocol]
		if !ok {
			continue
		}
		all := backends(s, port, func(*proto.Endpoint) bool { return true })
		here := backends(s, port, func(e *proto.Endpoint) bool { return e.Node == node })
		internal := Frontend{Key: Key{clusterIP, protocol, uint16(port.Port)}, Kind: KindClusterIP, Backends: all, AffinitySeconds: uint32(max(0, s.AffinitySeconds))}
		external := internal
		if s.InternalLocal {
			internal.Backends = here
		}
		if s.ExternalLocal {
			external.Local, external.LocalBackends = true, here
		}
		frontends = append(frontends, internal)
		if port.NodePort != 0 {
			external.Key, external.Kind = Key{AnyLocal, protocol, uint16(port.NodePort)}, KindNodePort
			frontends = append(frontends, external)
		}
		external.Kind, external.Restricted, external.Sources = KindExternalIP, len(s.SourceRanges) > 0, disjoint(s.SourceRanges)
		for _, text := range s.ExternalIps {
			if ip, ok := ipv4(text); ok && ip.IsGlobalUnicast() {
				external.Key = Key{ip, protocol, uint16(port.Port)}
				frontends = append(frontends, external)
			}
		}
	}
	return frontends
}

// backends returns the ready endpoints of a port or, if there are none, the terminating ones.
func backends(s *proto.Service, port *proto.ServicePort, keep func(*proto.Endpoint) bool) []netip.AddrPort {
	var ready, terminating []netip.AddrPort
	for _, e := range s.Endpoints {
		ip, ok := ipv4(e.Ip)
		target := e.Port(port.Name)
		switch {
		case !ok || target == 0 || !keep(e):
		case e.Terminating:
			terminating = append(terminating, netip.AddrPortFrom(ip, uint16(target)))
		default:
			ready = append(ready, netip.AddrPortFrom(ip, uint16(target)))
		}
	}
	if len(ready) == 0 {
		ready = terminating
	}
	slices.SortFunc(ready, netip.AddrPort.Compare)
	return slices.Compact(ready)
}

// disjoint returns the IPv4 ranges that lie in no other, since the kernel refuses an overlap.
func disjoint(ranges []string) []netip.Prefix {
	var all, kept []netip.Prefix
	for _, text := range ranges {
		if prefix, err := netip.ParsePrefix(text); err == nil && prefix.Addr().Is4() {
			all = append(all, prefix.Masked())
		}
	}
	slices.SortFunc(all, func(a, b netip.Prefix) int { return cmp.Or(a.Addr().Compare(b.Addr()), a.Bits()-b.Bits()) })
	for _, prefix := range all {
		if len(kept) == 0 || !kept[len(kept)-1].Overlaps(prefix) {
			kept = append(kept, prefix)
		}
	}
	return kept
}

// HostPort leads a port of the node to a port of a pod.
type HostPort struct {
	// Protocol is "TCP", "UDP" or "SCTP".
	Protocol string
	// HostIP is empty for every address of the node.
	HostIP                  string
	HostPort, ContainerPort int32
}

// OfHostPorts returns the frontends of a pod's host ports.
func OfHostPorts(pod netip.Addr, ports []HostPort) []Frontend {
	var frontends []Frontend
	for _, port := range ports {
		ip, isIPv4 := ipv4(cmp.Or(port.HostIP, AnyLocal.String()))
		protocol, known := Protocols[port.Protocol]
		if isIPv4 && known && port.HostPort != 0 {
			to := []netip.AddrPort{netip.AddrPortFrom(pod, uint16(port.ContainerPort))}
			key := Key{ip, protocol, uint16(port.HostPort)}
			frontends = append(frontends, Frontend{Key: key, Kind: KindHostPort, Backends: to, Local: true, LocalBackends: to})
		}
	}
	return frontends
}

// OfDNS returns the frontends that lead pods' queries to other nodes' gateways:
// always for the second nameserver, and for the first while no agent listens.
func OfDNS(plan addressing.Plan, gateways []netip.Addr) []Frontend {
	if len(gateways) == 0 {
		gateways = []netip.Addr{plan.Gateway()}
	}
	var to []netip.AddrPort
	for _, gateway := range gateways {
		to = append(to, netip.AddrPortFrom(gateway, addressing.DNSPort))
	}
	slices.SortFunc(to, netip.AddrPort.Compare)
	var frontends []Frontend
	for _, ip := range []netip.Addr{plan.DNS(), plan.SpareDNS()} {
		for _, protocol := range []uint8{unix.IPPROTO_UDP, unix.IPPROTO_TCP} {
			frontends = append(frontends, Frontend{Key: Key{ip, protocol, addressing.DNSPort}, Kind: KindDNS, Backends: to})
		}
	}
	return frontends
}

func ipv4(text string) (netip.Addr, bool) {
	ip, err := netip.ParseAddr(text)
	return ip, err == nil && ip.Is4()
}
