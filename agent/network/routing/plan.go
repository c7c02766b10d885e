// Package routing keeps the node's own addresses and its routes to the rest of
// the cluster: direct to the nodes of its subnet, by VXLAN to the others.
package routing

import (
	"fmt"
	"net/netip"
	"slices"

	"coracle/agent/network/addressing"
)

// Peer is another node.
type Peer struct {
	Address netip.Addr
	Pods    netip.Prefix
}

// split sorts peers by whether they are in one of the subnets of our link.
func split(peers []Peer, subnets []netip.Prefix) (direct, tunnelled []Peer) {
	for _, peer := range peers {
		if slices.ContainsFunc(subnets, func(subnet netip.Prefix) bool { return subnet.Contains(peer.Address) }) {
			direct = append(direct, peer)
		} else {
			tunnelled = append(tunnelled, peer)
		}
	}
	return direct, tunnelled
}

// overlap says which of the cluster's ranges a host route collides with, if any.
func overlap(plan addressing.Plan, route netip.Prefix) string {
	switch {
	case route.Bits() <= 1:
		// The default route, or one of the two halves that a VPN replaces it with.
		return ""
	case route.Overlaps(plan.Cluster):
		return fmt.Sprintf("pod range %s", plan.Cluster)
	case route.Overlaps(plan.Services):
		return fmt.Sprintf("Service range %s", plan.Services)
	}
	return ""
}
