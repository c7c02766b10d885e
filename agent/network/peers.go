package network

import (
	"cmp"
	"errors"
	"maps"
	"net/netip"
	"slices"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/agent/network/routing"
	"coracle/proto"
)

// maxStandIns bounds the nodes that stand in for our DNS, so that most nodes' comings and goings change nothing here.
const maxStandIns = 4

// peer is another node.
type peer struct {
	routing.Peer
	ready bool
}

// peerOf returns zero for this node, and for a Node that no agent has joined as.
func (n *Network) peerOf(row *proto.Peer) peer {
	address, _ := netip.ParseAddr(row.GetAddress())
	pods, _ := netip.ParsePrefix(row.GetPodRange())
	if row.GetName() == n.config.NodeName || !address.Is4() || address == n.plan.Node ||
		!addressing.Within(pods, n.plan.Cluster) || pods.Overlaps(n.plan.Pods) {
		return peer{}
	}
	return peer{routing.Peer{Address: address, Pods: pods.Masked()}, row.GetReady()}
}

// withRemovals turns all the rows that there are into a change.
func (n *Network) withRemovals(all map[string]*proto.Peer) map[string]*proto.Peer {
	rows := map[string]*proto.Peer{}
	for key := range n.peers {
		rows[key] = nil
	}
	maps.Copy(rows, all)
	return rows
}

// setPeers returns the routes that are no longer needed, and those that now are.
func (n *Network) setPeers(rows map[string]*proto.Peer) (left, joined []routing.Peer) {
	for key, row := range rows {
		old, now := n.peers[key], n.peerOf(row)
		if n.peers[key] = now; now == (peer{}) {
			delete(n.peers, key)
		}
		if old.Peer != now.Peer && old != (peer{}) {
			left = append(left, old.Peer)
			n.rules.CountNode(old.Address, -1)
		}
		if old.Peer != now.Peer && now != (peer{}) {
			joined = append(joined, now.Peer)
			n.rules.CountNode(now.Address, 1)
		}
		if now != (peer{}) && !now.ready {
			n.schedule(choreHandshakes)
		}
	}
	if len(left)+len(joined) > 0 {
		n.guard.setNodes(left, joined)
	}
	n.frontends.Set("dns", balance.OfDNS(n.plan, n.standIns()))
	return left, joined
}

// standIns returns the gateways of the ready nodes that follow this one in a ring, so each node serves a few.
func (n *Network) standIns() (gateways []netip.Addr) {
	own := n.plan.Gateway()
	byRing := func(a, b netip.Addr) int {
		return cmp.Compare(addressing.Distance(own, a), addressing.Distance(own, b))
	}
	for _, p := range n.peers {
		gateway := addressing.GatewayOf(p.Pods)
		if i, _ := slices.BinarySearchFunc(gateways, gateway, byRing); p.ready && i < maxStandIns {
			gateways = slices.Insert(gateways, i, gateway)[:min(len(gateways)+1, maxStandIns)]
		}
	}
	return gateways
}

func (n *Network) peersThat(keep func(peer) bool) (kept []routing.Peer) {
	for _, p := range n.peers {
		if keep(p) {
			kept = append(kept, p.Peer)
		}
	}
	return kept
}

// addRoutes spares a node that joins the full pass, which reads every route.
func (n *Network) addRoutes(joined []routing.Peer) error {
	for _, p := range joined {
		if !n.host.Add(n.plan, p) {
			return n.syncRoutes()
		}
	}
	return nil
}

func (n *Network) syncRoutes() (err error) {
	if n.host, err = routing.Sync(n.plan, n.peersThat(func(peer) bool { return true })); n.host.Routed == nil {
		return err
	}
	n.podMTU.Store(int32(n.host.PodMTU))
	return errors.Join(err, n.links.Repair(n.host.Routed))
}
