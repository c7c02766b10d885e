// Package flows ends the kernel's memory of flows that lead to the wrong
// place. UDP has no close, and each packet renews its flow, so a client that
// keeps its port would otherwise never reach a Service's new backend.
package flows

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/agent/network/routing"
)

// Suspects holds the keys whose flows may be stale.
type Suspects map[balance.Key]bool

// Add notes a key whose frontend has changed.
func (s Suspects) Add(key balance.Key) {
	if key.Protocol == unix.IPPROTO_UDP {
		s[key] = true
	}
}

// Clear ends the suspects' flows that the frontends in force would not make.
func Clear(plan addressing.Plan, suspects Suspects, inForce func(balance.Key) *balance.Frontend) error {
	local, err := routing.LocalAddresses()
	if err != nil {
		return err
	}
	if _, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, filter{plan, local, suspects, inForce}); err != nil {
		return fmt.Errorf("clear stale UDP flows: %w", err)
	}
	return nil
}

type filter struct {
	plan     addressing.Plan
	local    []netip.Addr
	suspects Suspects
	inForce  func(balance.Key) *balance.Frontend
}

func (f filter) isLocal(ip netip.Addr) bool { return ip.IsLoopback() || slices.Contains(f.local, ip) }

func (f filter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	key := balance.Key{IP: addressing.Addr(flow.Forward.DstIP), Protocol: flow.Forward.Protocol, Port: flow.Forward.DstPort}
	keys := []balance.Key{key}
	if f.isLocal(key.IP) {
		keys = append(keys, balance.Key{IP: balance.AnyLocal, Protocol: key.Protocol, Port: key.Port})
	}
	if !slices.ContainsFunc(keys, func(key balance.Key) bool { return f.suspects[key] }) {
		return false
	}
	client := addressing.Addr(flow.Forward.SrcIP)
	backend := netip.AddrPortFrom(addressing.Addr(flow.Reverse.SrcIP), flow.Reverse.SrcPort)
	for _, key := range keys {
		if frontend := f.inForce(key); frontend != nil {
			return !frontend.Serves(backend, f.plan.Pods.Contains(client) || f.isLocal(client))
		}
	}
	return backend != netip.AddrPortFrom(key.IP, key.Port)
}
