package ruleset

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"coracle/agent/network/addressing"
	"coracle/agent/network/isolation"
)

// PolicyTableName is that of the table which enforces NetworkPolicies, in the family ip.
const PolicyTableName = TableName + "-policy"

var policyTable = &nftables.Table{Family: table.Family, Name: PolicyTableName}

var (
	groups     = isolation.Set{Name: "groups", Shape: isolation.Addresses}
	groupPorts = isolation.Set{Name: "group-ports", Shape: isolation.AddressesAndPorts}
)

// Policies writes the policy table. It is not safe for concurrent use.
type Policies struct {
	socket
	plan   addressing.Plan
	exists bool
	// numbers tells groups apart. They share two sets, as a message for each would cost a pod in many groups milliseconds.
	numbers    map[string]uint32
	lastNumber uint32
}

// NewPolicies is like New.
func NewPolicies(plan addressing.Plan, dialed func(port uint32) error) *Policies {
	return &Policies{socket: socket{dialed: dialed}, plan: plan}
}

// Sync gives the kernel the changes of a table or, if it may not have what came before them, all of it.
func (p *Policies) Sync(t *isolation.Table) error {
	changes := t.Changes()
	// A failure means that someone has tampered, which the rewrite cures.
	if p.intact && p.exists == t.Active() && (changes.Empty() || p.transact(func() error { return p.amend(changes) }) == nil) {
		return nil
	}
	if err := p.transact(func() error { return p.rewrite(t) }); err != nil {
		return fmt.Errorf("write the nftables table %s: %w", PolicyTableName, firstCause(err))
	}
	p.intact, p.exists = true, t.Active()
	return nil
}

func (p *Policies) rewrite(t *isolation.Table) error {
	if p.removeTable(policyTable); !t.Active() {
		return nil
	}
	p.conn.AddTable(policyTable)
	p.numbers = map[string]uint32{}
	var err error
	for _, set := range []isolation.Set{groups, groupPorts, isolation.Ingress, isolation.Egress} {
		err = errors.Join(err, p.conn.AddSet(definePolicySet(set), nil))
	}
	err = errors.Join(err, p.amend(t.All()))
	p.addChains(policyTable, policyHooks(p.plan))
	return err
}

// amend adds each thing before what refers to it, and removes it after.
func (p *Policies) amend(c isolation.Changes) error {
	for _, set := range c.NewSets {
		p.lastNumber++
		p.numbers[set.Name] = p.lastNumber
	}
	var chains []chain
	for name, rules := range c.Chains {
		changed := plain(name)
		changed.Table = policyTable
		for _, r := range rules {
			changed.rules = append(changed.rules, p.ruleOf(r))
		}
		p.conn.FlushChain(p.conn.AddChain(&changed.Chain))
		chains = append(chains, changed)
	}
	p.fill(chains)
	err := errors.Join(p.send(p.conn.SetDeleteElements, c.OldElements), p.send(p.conn.SetAddElements, c.NewElements))
	for _, remove := range []func(*nftables.Chain){p.conn.FlushChain, p.conn.DelChain} {
		for _, name := range c.OldChains {
			remove(&nftables.Chain{Table: policyTable, Name: name})
		}
	}
	for _, set := range c.OldSets {
		delete(p.numbers, set.Name)
	}
	return err
}

// policyHooks see a packet after its destination is translated, and before its source is. They judge
// every packet of the side that began a connection, so one ends when the policies no longer allow it.
func policyHooks(plan addressing.Plan) []chain {
	const reply = 1
	judge := func(name string, hook *nftables.ChainHook, pod field, direction isolation.Set, only ...terms) chain {
		return hooked(name, nftables.ChainTypeFilter, hook, nftables.ChainPriorityFilter,
			rule(is(tracked(expr.CtKeyDIRECTION), reply), accept),
			rule(isNot(masked(tracked(expr.CtKeySTATE), hostOrder(expr.CtStateBitRELATED)), hostOrder(0)...), accept),
			rule(rule(only...), dispatch(setID{kind: direction.Name}, pod)))
	}
	proxied := isNot(masked(mark, hostOrder(addressing.ProxyMark)), hostOrder(0)...)
	return []chain{
		// A pod's address counts only on the link that leads to that pod.
		hooked("screen", nftables.ChainTypeFilter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw,
			rule(within(sourceIP, plan.Cluster), is(wayBack, hostOrder(0)...), drop)),
		judge("from-pod", nftables.ChainHookForward, sourceIP, isolation.Egress),
		judge("from-pod-to-node", nftables.ChainHookInput, sourceIP, isolation.Egress),
		judge("to-pod", nftables.ChainHookForward, destinationIP, isolation.Ingress),
		judge("from-proxy-to-pod", nftables.ChainHookOutput, destinationIP, isolation.Ingress, proxied),
	}
}

func (p *Policies) ruleOf(r isolation.Rule) (parts terms) {
	peer := sourceIP
	if r.Peers.AreDestination {
		peer = destinationIP
	}
	if r.Ports.Protocol != 0 {
		parts = is(protocol, r.Ports.Protocol)
	}
	if r.Ports.First != 0 {
		parts = rule(parts, between(destinationPort, portBytes(r.Ports.First), portBytes(r.Ports.Last)))
	} else if r.Ports.Set != "" {
		parts = rule(parts, in(setID{kind: groupPorts.Name}, p.numberOf(r.Ports.Set), destinationIP, destinationPort))
	}
	if r.Peers.First.IsValid() {
		parts = rule(parts, between(peer, r.Peers.First.AsSlice(), r.Peers.Last.AsSlice()))
	} else if r.Peers.Set != "" {
		parts = rule(parts, in(setID{kind: groups.Name}, p.numberOf(r.Peers.Set), peer))
	}
	switch {
	case r.Drop:
		return rule(parts, drop)
	case r.Jump != "":
		return rule(parts, jump(r.Jump))
	}
	return rule(parts, accept)
}

// numberOf loads a constant by way of a field, since nft cannot list a key that holds a bare one.
func (p *Policies) numberOf(group string) field {
	return altered(mark, hostOrder(0), hostOrder(p.numbers[group]))
}

func definePolicySet(s isolation.Set) *nftables.Set {
	set := &nftables.Set{Table: policyTable, Name: s.Name, ID: 1}
	switch s.Shape {
	case isolation.Addresses:
		set.KeyType = nftables.MustConcatSetType(nftables.TypeMark, nftables.TypeIPAddr)
	case isolation.AddressesAndPorts:
		set.KeyType = nftables.MustConcatSetType(nftables.TypeMark, nftables.TypeIPAddr, nftables.TypeInetService)
	case isolation.AddressesToChains:
		set.KeyType, set.IsMap, set.DataType = nftables.TypeIPAddr, true, nftables.TypeVerdict
	}
	return set
}

func (p *Policies) send(op operation, elements []isolation.Element) (err error) {
	bySet := map[isolation.Set][]nftables.SetElement{}
	for _, e := range elements {
		switch number := hostOrder(p.numbers[e.Set.Name]); e.Set.Shape {
		case isolation.Addresses:
			bySet[groups] = append(bySet[groups], nftables.SetElement{Key: append(number, ipBytes(e.IP)...)})
		case isolation.AddressesAndPorts:
			bySet[groupPorts] = append(bySet[groupPorts], nftables.SetElement{Key: append(number, backendBytes(netip.AddrPortFrom(e.IP, e.Port))...)})
		case isolation.AddressesToChains:
			bySet[e.Set] = append(bySet[e.Set], nftables.SetElement{Key: e.IP.AsSlice(), VerdictData: &expr.Verdict{Kind: expr.VerdictGoto, Chain: e.Chain}})
		}
	}
	for set, members := range bySet {
		err = errors.Join(err, sendTo(op, definePolicySet(set), members))
	}
	return err
}
