package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sort"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"coracle/agent/network"
	"coracle/agent/network/addressing"
	"coracle/internal/preflight"
	"coracle/proto"
)

const parallelPeers = 64

// fault is a finding whose detail has a place for the nodes that it holds for.
type fault struct{ check, detail, cure string }

const repairCure = "look for rules of other programs with `nft list ruleset` on both nodes, and read the agents' logs"

var pathCure = fmt.Sprintf("cure any firewall that is named here; let the network between the nodes carry the pods' addresses "+
	"(on a cloud, turn off its source check) or, between subnets, UDP port %d", addressing.TunnelPort)

// tryAll returns one finding for each way in which peers cannot be reached.
func (p *probe) tryAll(ctx context.Context, peers []preflight.Probe) (faults preflight.Findings) {
	defer func() { _ = p.Network.Apply(p.services(peers, false)) }() // the network tries again by itself
	if err := p.Network.Apply(p.services(peers, true)); err != nil {
		return preflight.Fault(preflight.Failed, "Services", "cannot set up a Service: "+err.Error(), "read the agent's log")
	}
	var mu sync.Mutex
	var trials errgroup.Group
	trials.SetLimit(parallelPeers)
	affected := map[fault][]string{}
	start := func(subject string, trial func() *fault) {
		trials.Go(func() error {
			if f := trial(); f != nil {
				mu.Lock()
				defer mu.Unlock()
				affected[*f] = append(affected[*f], subject)
			}
			return nil
		})
	}
	start(p.Plan.DNS().String(), func() *fault { return p.tryDNS(ctx, p.Plan.DNS()) })
	start(p.apiAddress().String(), func() *fault { return p.tryAPI(ctx) })
	for i, peer := range peers {
		start(peer.Node, func() *fault { return p.tryPeer(ctx, peer, p.serviceOf(i)) })
	}
	_ = trials.Wait()
	for _, f := range slices.SortedFunc(maps.Keys(affected), func(a, b fault) int { return cmp.Compare(a.detail, b.detail) }) {
		slices.Sort(affected[f])
		faults = append(faults, preflight.Fault(preflight.Failed, f.check, strings.Replace(f.detail, "{}", strings.Join(affected[f], ", "), 1), f.cure)...)
	}
	return faults
}

// tryPeer stops at the first fault, which the later trials would only repeat.
func (p *probe) tryPeer(ctx context.Context, peer preflight.Probe, service netip.AddrPort) *fault {
	if err := p.greet(ctx, peer.Echo, peer.Node); err != nil {
		return &fault{"pods", "its pods cannot reach those of {} by TCP: " + brief(err), pathCure}
	}
	full := min(p.mtu, peer.MTU)
	if arrived, err := p.carries(ctx, peer.Echo, full); err != nil {
		return &fault{"pods", "its pods cannot reach those of {} by UDP: " + brief(err), pathCure}
	} else if !arrived {
		const least = 2 * headers
		largest := least - 1 + sort.Search(full-least, func(more int) bool {
			arrived, _ := p.carries(ctx, peer.Echo, least+more)
			return !arrived
		})
		return &fault{"MTU", fmt.Sprintf("its pods send packets of %d bytes, but those over %d vanish on the way to {}", full, largest),
			fmt.Sprintf("give the link between the nodes that MTU on each, such as by `ip link set eth1 mtu %d`, and restart their pods", largest)}
	}
	if err := p.greet(ctx, service, peer.Node); err != nil {
		return &fault{"Services", "its pods cannot reach those of {} through a Service: " + brief(err), repairCure}
	}
	return p.tryDNS(ctx, peer.Gateway)
}

func (p *probe) tryDNS(ctx context.Context, nameserver netip.Addr) *fault {
	if err := p.resolve(ctx, nameserver); err != nil {
		return &fault{"DNS", "its pods cannot use the nameserver of {}: " + brief(err),
			fmt.Sprintf("on the nameserver's node, let port 53 in from %s", p.Plan.Cluster)}
	}
	return nil
}

func (p *probe) tryAPI(ctx context.Context) *fault {
	if err := p.greet(ctx, netip.AddrPortFrom(p.apiAddress(), 443), ""); err != nil {
		return &fault{"Services", "its pods cannot reach the API at {}: " + brief(err), "let the nodes reach the API's port on the server, 6443 by default"}
	}
	return nil
}

// serviceOf gives each peer a port on the first address of the range, which no Service is given.
func (p *probe) serviceOf(peer int) netip.AddrPort {
	return netip.AddrPortFrom(p.Plan.Services.Addr(), uint16(1+peer))
}

// services returns the rows that add or remove a Service for each peer, on this node alone.
func (p *probe) services(peers []preflight.Probe, add bool) network.Update {
	rows := map[string]*proto.Service{}
	for i, peer := range peers {
		key := fmt.Sprint(namespace, " ", i)
		if rows[key] = nil; add {
			rows[key] = &proto.Service{
				Namespace: namespace, Name: fmt.Sprint("probe", i), ClusterIp: p.serviceOf(i).Addr().String(),
				Ports:     []*proto.ServicePort{{Protocol: "TCP", Port: int32(p.serviceOf(i).Port())}},
				Endpoints: []*proto.Endpoint{{Ip: peer.Echo.Addr().String(), Node: peer.Node, Ports: []*proto.TargetPort{{Port: int32(peer.Echo.Port())}}}},
			}
		}
	}
	return network.Update{Services: rows}
}
