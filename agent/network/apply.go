package network

import (
	"errors"
	"net/netip"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/agent/network/routing"
	"coracle/proto"
)

// Update holds rows of the node's table by their keys. A nil row is removed, if
// there is one. The rows are shared and read-only.
type Update struct {
	// Full says that there are no other rows.
	Full     bool
	Services map[string]*proto.Service
	Peers    map[string]*proto.Peer
}

type serviceName struct{ namespace, name string }

// Apply returns once routing and DNS have taken an update in. After an error
// the rows are kept, and Run tries again.
func (n *Network) Apply(update Update) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	peersChanged := update.Full
	if update.Full {
		clear(n.peers)
		for key := range n.services {
			if update.Services[key] == nil {
				n.setService(key, nil)
			}
		}
		if !n.complete {
			// DNS must not answer from a table that is half filled.
			defer close(n.informed)
		}
		n.schedule(choreFirewall)
	}
	for key, peer := range update.Peers {
		peersChanged = peersChanged || peer != nil || n.peers[key] != nil
		if n.peers[key] = peer; peer == nil {
			delete(n.peers, key)
		}
	}
	for key, service := range update.Services {
		n.setService(key, service)
	}
	n.complete = n.complete || update.Full
	var err error
	if peersChanged {
		n.setPeers()
		err = n.attempt(choreRoutes, n.syncRoutes)
	}
	return errors.Join(err, n.attempt(choreRules, n.syncRules), n.attempt(choreHealthChecks, n.health.Open))
}

func (n *Network) setService(key string, s *proto.Service) {
	old, known := n.services[key]
	now := serviceName{s.GetNamespace(), s.GetName()}
	if known && old != now {
		n.names.Zone.Remove(old.namespace, old.name)
	}
	n.health.Set(key, s)
	if s == nil {
		delete(n.services, key)
		n.frontends.Set("service "+key, nil)
		return
	}
	n.services[key] = now
	n.names.Zone.Set(recordsOf(s))
	n.frontends.Set("service "+key, balance.OfService(s, n.config.NodeName))
}

// setPeers works out the other nodes, and which of them can stand in for our DNS.
func (n *Network) setPeers() {
	before := n.others
	n.others, n.silent = nil, nil
	var gateways []netip.Addr
	for _, peer := range n.peers {
		// A Node that no agent has joined as has neither an address nor a range.
		address, _ := netip.ParseAddr(peer.Address)
		pods, _ := netip.ParsePrefix(peer.PodRange)
		if peer.Name == n.config.NodeName || !address.Is4() || address == n.plan.Node ||
			!addressing.Within(pods, n.plan.Cluster) || pods.Overlaps(n.plan.Pods) {
			continue
		}
		other := routing.Peer{Address: address, Pods: pods.Masked()}
		if n.others = append(n.others, other); peer.Ready {
			gateways = append(gateways, addressing.GatewayOf(pods.Masked()))
		} else {
			n.silent = append(n.silent, other)
			n.schedule(choreHandshakes)
		}
	}
	n.guard.setNodes(before, n.others)
	n.frontends.Set("dns", balance.OfDNS(n.plan, gateways))
}

func (n *Network) syncRoutes() error {
	host, err := routing.Sync(n.plan, n.others)
	if host.Routed == nil {
		return err
	}
	n.podMTU.Store(int32(host.PodMTU))
	return errors.Join(err, n.links.Repair(host.Routed))
}

func (n *Network) syncRules() error {
	nodes := []netip.Addr{n.plan.Node}
	for _, peer := range n.others {
		nodes = append(nodes, peer.Address)
	}
	changes := n.frontends.Changes()
	for _, change := range changes {
		n.suspects.Add(change.Key)
	}
	whole, err := n.rules.Sync(n.frontends, changes, nodes, n.fenced)
	if err != nil {
		return err
	}
	if whole {
		for f := range n.frontends.All() {
			n.suspects.Add(f.Key)
		}
	}
	if len(n.suspects) > 0 {
		n.schedule(choreFlows)
	}
	if !whole {
		return nil
	}
	// route_localnet is safe only behind the table's rules. Without be_liberal, a
	// late segment passes untranslated, and its receiver resets the connection.
	if err := routing.Enable("ipv4/conf/all/route_localnet", "netfilter/nf_conntrack_tcp_be_liberal"); err != nil {
		n.rules.Distrust()
		return err
	}
	return nil
}
