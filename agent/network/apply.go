package network

import (
	"errors"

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
	if update.Full {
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
	for key, service := range update.Services {
		n.setService(key, service)
	}
	n.complete = n.complete || update.Full
	var err error
	if update.Full {
		n.setPeers(n.withRemovals(update.Peers))
		err = n.attempt(choreRoutes, n.syncRoutes)
	} else if len(update.Peers) > 0 {
		left, joined := n.setPeers(update.Peers)
		if err = n.attempt(choreRoutes, func() error { return n.addRoutes(joined) }); len(left) > 0 {
			n.schedule(choreRoutes)
		}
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

func (n *Network) syncRules() error {
	changes := n.frontends.Changes()
	for _, change := range changes {
		n.suspects.Add(change.Key)
	}
	whole, err := n.rules.Sync(n.frontends, changes)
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
