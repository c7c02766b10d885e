package network

import (
	"net/netip"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/network/isolation"
	"coracle/agent/network/routing"
	"coracle/agent/network/ruleset"
)

// guard enforces NetworkPolicies. It has a lock of its own, so that a pod's start never waits for Services or routes.
type guard struct {
	announce func(pod *corev1.Pod, ip netip.Addr)
	// later has Run write what is unwritten.
	later    func()
	tampered atomic.Bool

	mu    sync.Mutex
	table *isolation.Table
	rules *ruleset.Policies
	// complete says that the rows are a full table. Until then the kernel is left as it is.
	complete bool
	stopped  bool
}

func (n *Network) newGuard() *guard {
	return &guard{
		announce: n.config.OnAddress, later: func() { n.schedule(chorePolicies) }, table: isolation.NewTable(n.plan),
		rules: ruleset.NewPolicies(n.plan, func(port uint32) error { return n.ruleWatch.Ignore(ruleset.PolicyTableName, port) }),
	}
}

// ApplyPolicies returns once the kernel enforces the update that take gives, and all that were taken
// before it. After an error the rows are kept, no pod is attached, and Run tries again.
func (n *Network) ApplyPolicies(take func() isolation.Update) error {
	g := n.guard
	return g.change(func() {
		update := take()
		g.table.Apply(update)
		g.complete = g.complete || update.Full
	})
}

// change makes a change to the table, and gives it to the kernel.
func (g *guard) change(change func()) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if change(); !g.complete || g.stopped {
		return nil
	}
	if g.tampered.Swap(false) {
		g.rules.Distrust()
	}
	err := g.rules.Sync(g.table)
	if err != nil {
		g.later()
	}
	return err
}

// changeSoon is for a change that may reach the kernel with the next one.
func (g *guard) changeSoon(change func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if change(); g.table.Active() {
		g.later()
	}
}

// Claimed implements podlink.Guard.
func (g *guard) Claimed() map[netip.Addr]bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.table.Claimed()
}

// Admit implements podlink.Guard.
func (g *guard) Admit(a Attachment) error {
	return g.change(func() {
		if pod := g.table.Attach(a.UID, a.Namespace, a.IP); pod != nil && g.table.Active() && g.announce != nil {
			g.announce(pod, a.IP)
		}
	})
}

// dismiss need not hurry: nothing can use the address before the next Admit.
func (g *guard) dismiss(uid string) { g.changeSoon(func() { g.table.Detach(uid) }) }

func (g *guard) setNodes(left, joined []routing.Peer) {
	g.changeSoon(func() {
		for _, peer := range left {
			g.table.SetNode(peer.Pods, netip.Addr{})
		}
		for _, peer := range joined {
			g.table.SetNode(peer.Pods, peer.Address)
		}
	})
}

func (g *guard) restore() {
	g.tampered.Store(true)
	g.later()
}

func (g *guard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopped = true
	g.rules.Close()
}
