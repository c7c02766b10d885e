package network

import (
	"fmt"
	"net/netip"

	"coracle/agent/network/podlink"
)

// Fencing is the network as the fence uses it: the pods' gates, and the addresses that the node drops.
type Fencing struct {
	*podlink.Links
	network *Network
}

// Fencing returns the network's part in the fence.
func (n *Network) Fencing() Fencing { return Fencing{n.links, n} }

// DropFrom replaces the pod addresses whose packets the node drops. It succeeds once the kernel drops them.
func (f Fencing) DropFrom(addresses []string) error {
	n := f.network
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, ip := range n.fenced {
		n.rules.CountFenced(ip, -1)
	}
	n.fenced = nil
	for _, address := range addresses {
		// A pod's status is no reason to cut off a host, or one of our own pods.
		if ip, _ := netip.ParseAddr(address); n.plan.Cluster.Contains(ip) && !n.plan.Pods.Contains(ip) {
			n.fenced = append(n.fenced, ip)
			n.rules.CountFenced(ip, 1)
		}
	}
	if !n.complete && len(n.fenced) > 0 {
		return fmt.Errorf("cannot drop packets from %v before the node has its routes", n.fenced)
	}
	return n.attempt(choreRules, n.syncRules)
}
