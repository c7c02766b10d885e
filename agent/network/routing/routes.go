package routing

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

// Host is what a pass found.
type Host struct {
	// PodMTU leaves room for VXLAN, since a node that needs it may join at any time.
	PodMTU int
	// Routed holds the destinations of our routes, those to local pods included.
	Routed map[netip.Prefix]bool

	link uplink
	// tunnel is the index of the VXLAN link, or zero.
	tunnel int
}

// Add routes to one more peer. It reports false if that takes a full pass.
func (h Host) Add(plan addressing.Plan, peer Peer) bool {
	route := peerRoute(plan, peer, h.link.index, peer.Address)
	if direct, _ := split([]Peer{peer}, h.link.subnets); len(direct) == 0 {
		gateway, remote := tunnelEntries(h.tunnel, peer)
		if h.tunnel == 0 || netlink.NeighSet(&gateway) != nil || netlink.NeighSet(&remote) != nil {
			return false
		}
		route = peerRoute(plan, peer, h.tunnel, addressing.GatewayOf(peer.Pods))
	}
	route.Protocol = addressing.RouteProtocol
	return netlink.RouteReplace(&route) == nil
}

// Prepare gives the node its addresses and lets it forward. It leaves the routes as they are.
func Prepare(plan addressing.Plan) (Host, error) {
	link, err := prepare(plan)
	return Host{PodMTU: link.podMTU()}, err
}

func prepare(plan addressing.Plan) (uplink, error) {
	if err := Enable("ipv4/ip_forward"); err != nil {
		return uplink{}, err
	}
	addresses, err := listAddresses()
	if err != nil {
		return uplink{}, err
	}
	if err := syncAddresses(addresses, plan.Gateway(), plan.DNS(), plan.SpareDNS()); err != nil {
		return uplink{}, err
	}
	return findUplink(plan.Node, addresses)
}

func (u uplink) podMTU() int { return min(u.mtu, 65535) - addressing.TunnelOverhead }

// Sync makes the node's routes match its peers. It goes on past a route that
// fails; only if it could not begin is the Host zero.
func Sync(plan addressing.Plan, peers []Peer) (Host, error) {
	link, err := prepare(plan)
	if err != nil {
		return Host{}, err
	}
	direct, tunnelled := split(peers, link.subnets)
	tunnel, tunnelErr := syncTunnel(plan, link.podMTU(), tunnelled)
	want := []netlink.Route{
		// A packet for an address that no pod has must not leave by the default route.
		{Dst: addressing.IPNet(plan.Cluster), Type: unix.RTN_UNREACHABLE},
		// The host's own sockets need some route to a Service before its address is translated.
		{Dst: addressing.IPNet(plan.Services), Type: unix.RTN_UNICAST, LinkIndex: loopbackIndex, Scope: netlink.SCOPE_LINK, Src: plan.Node.AsSlice(), MTU: link.podMTU()},
	}
	for _, peer := range direct {
		want = append(want, peerRoute(plan, peer, link.index, peer.Address))
	}
	if tunnelErr == nil {
		for _, peer := range tunnelled {
			want = append(want, peerRoute(plan, peer, tunnel, addressing.GatewayOf(peer.Pods)))
		}
	}
	routed, err := syncRoutes(plan, want)
	return Host{PodMTU: link.podMTU(), Routed: routed, link: link, tunnel: tunnel}, errors.Join(tunnelErr, err)
}

// peerRoute has the gateway as its source, so that replies come back the same way.
func peerRoute(plan addressing.Plan, peer Peer, link int, via netip.Addr) netlink.Route {
	return netlink.Route{
		Dst: addressing.IPNet(peer.Pods), Type: unix.RTN_UNICAST, LinkIndex: link,
		Gw: via.AsSlice(), Src: plan.Gateway().AsSlice(), Flags: unix.RTNH_F_ONLINK,
	}
}

func syncRoutes(plan addressing.Plan, want []netlink.Route) (routed map[netip.Prefix]bool, err error) {
	routes, err := listRoutes()
	if err != nil {
		return nil, err
	}
	routed, have := map[netip.Prefix]bool{}, map[netip.Prefix]netlink.Route{}
	for _, route := range routes {
		if route.Protocol == addressing.RouteProtocol {
			destination := addressing.Prefix(route.Dst)
			routed[destination], have[destination] = true, route
		}
	}
	var errs []error
	for _, route := range want {
		destination := addressing.Prefix(route.Dst)
		route.Protocol = addressing.RouteProtocol
		if !sameRoute(route, have[destination]) {
			if err := netlink.RouteReplace(&route); err != nil {
				errs = append(errs, fmt.Errorf("add the route to %s: %w", destination, err))
			}
		}
		delete(have, destination)
	}
	for destination, route := range have {
		if destination.IsSingleIP() && plan.Pods.Contains(destination.Addr()) {
			continue
		}
		if err := removeRoute(route); err != nil {
			errs = append(errs, err)
		}
	}
	return routed, errors.Join(errs...)
}

func sameRoute(a, b netlink.Route) bool {
	return a.Type == b.Type && a.LinkIndex == b.LinkIndex && a.Gw.Equal(b.Gw) && a.Src.Equal(b.Src) && a.MTU == b.MTU
}

func removeRoute(route netlink.Route) error {
	err := netlink.RouteDel(&netlink.Route{Dst: route.Dst, Type: route.Type, Scope: route.Scope, Protocol: route.Protocol})
	if err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("remove the route to %s: %w", route.Dst, err)
	}
	return nil
}
