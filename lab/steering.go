package lab

import (
	"cmp"
	"net/netip"
	"slices"

	"coracle/lab/wiring"
)

// rewire makes the machine's network fit the state of the hosts, and saves it.
func (l *Lab) rewire() error {
	front := l.Front
	l.Gateway, l.Front = l.choose(Node, l.Gateway), l.choose(Server, l.Front)
	if err := l.save(); err != nil {
		return err
	}
	var ports []wiring.Port
	for _, h := range l.Hosts {
		ports = append(ports, wiring.Port{Address: h.Address, Pods: h.PodRange, Side: h.Side, Silent: h.Paused})
	}
	if err := l.network().Partition(ports); err != nil {
		return err
	}
	if l.Front.IsValid() && l.apiAlias().IsValid() {
		if err := l.network().Alias(l.apiAlias(), l.Front); err != nil {
			return err
		}
		if l.Front != front {
			wiring.HangUp(l.apiAlias())
		}
	}
	return l.route()
}

// choose picks the host through which the machine reaches the Services (a node)
// or the API (a server), or none if none is awake. It prefers one that can reach
// most servers; then the current one, to keep connections; then the longest on.
func (l *Lab) choose(role Role, current netip.Addr) netip.Addr {
	awakeServers := map[int]int{}
	var candidates []*Host
	for _, h := range l.Hosts {
		if !h.Process.Running() || h.Paused {
			continue
		}
		if h.Role == Server {
			awakeServers[h.Side]++
		}
		if h.Role == role {
			candidates = append(candidates, h)
		}
	}
	if len(candidates) == 0 {
		return netip.Addr{}
	}
	// The current host ranks as if it had always been on.
	started := func(h *Host) uint64 {
		if h.Address == current {
			return 0
		}
		return h.Process.Started
	}
	return slices.MinFunc(candidates, func(a, b *Host) int {
		return cmp.Or(cmp.Compare(awakeServers[b.Side], awakeServers[a.Side]), cmp.Compare(started(a), started(b)))
	}).Address
}

// route points the machine at each node's pods, and at the gateway for the rest of the cluster's addresses.
func (l *Lab) route() error {
	if !l.Gateway.IsValid() {
		return nil
	}
	routes := map[netip.Prefix]netip.Addr{l.Ranges.Services: l.Gateway, l.Ranges.Pods: l.Gateway}
	for _, node := range l.WithRole(Node) {
		if node.PodRange.IsValid() {
			routes[node.PodRange] = node.Address
		}
	}
	for to, via := range routes {
		if err := l.network().Route(to, via); err != nil {
			return err
		}
	}
	return nil
}

// apiAlias is the address in the kubeconfig of a lab with several servers.
func (l *Lab) apiAlias() netip.Addr {
	if len(l.WithRole(Server)) == 1 {
		return netip.Addr{}
	}
	return l.Ranges.address(aliasOffset)
}
