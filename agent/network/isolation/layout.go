package isolation

import (
	"net/netip"
	"slices"

	"coracle/internal/tally"
)

// Shape is what a set's elements hold.
type Shape int

// The shapes of sets.
const (
	Addresses Shape = iota
	AddressesAndPorts
	AddressesToChains
)

// Set names a set that rules look packets up in.
type Set struct {
	Name  string
	Shape Shape
}

// The sets that lead each isolated pod of the node to its chain.
var (
	Ingress = Set{"ingress", AddressesToChains}
	Egress  = Set{"egress", AddressesToChains}
)

// Element is a member of a set, with the fields that its shape calls for.
type Element struct {
	Set   Set
	IP    netip.Addr
	Port  uint16
	Chain string
}

// Peers matches the far end of a packet: by a set, or a range of addresses. Zero matches all.
type Peers struct {
	// AreDestination is false where the far end is the source.
	AreDestination bool
	Set            string
	First, Last    netip.Addr
}

// Ports matches a protocol and, unless they are zero, a range of ports or a set of destinations with their ports.
// Zero matches all.
type Ports struct {
	Protocol    uint8
	First, Last uint16
	Set         string
}

// Rule accepts what it matches, unless it drops it or has another chain decide.
type Rule struct {
	Peers Peers
	Ports Ports
	Jump  string
	Drop  bool
}

// Changes leads from one state of the kernel to the next.
type Changes struct {
	NewSets, OldSets         []Set
	NewElements, OldElements []Element
	// Chains holds the rules of the chains that are new or have changed.
	Chains    map[string][]Rule
	OldChains []string
}

// Empty says that there is nothing to do.
func (c Changes) Empty() bool {
	return len(c.NewSets)+len(c.OldSets)+len(c.NewElements)+len(c.OldElements)+len(c.Chains)+len(c.OldChains) == 0
}

// layout is what the kernel should hold, and what that was when it was last asked.
type layout struct {
	sets     tally.Tally[Set]
	elements tally.Tally[Element]
	// chains has no empty chain, so nil stands for none in before.
	chains, before map[string][]Rule
}

func newLayout() layout {
	return layout{chains: map[string][]Rule{}, before: map[string][]Rule{}}
}

func (l *layout) setChain(name string, rules []Rule) {
	if _, touched := l.before[name]; !touched {
		l.before[name] = l.chains[name]
	}
	if l.chains[name] = rules; len(rules) == 0 {
		delete(l.chains, name)
	}
}

// Changes returns what differs from the last call.
func (l *layout) Changes() Changes {
	c := Changes{Chains: map[string][]Rule{}}
	c.NewSets, c.OldSets = l.sets.Changes()
	c.NewElements, c.OldElements = l.elements.Changes()
	for name, old := range l.before {
		switch now := l.chains[name]; {
		case slices.Equal(old, now):
		case now == nil:
			c.OldChains = append(c.OldChains, name)
		default:
			c.Chains[name] = now
		}
	}
	l.before = map[string][]Rule{}
	return c
}

// All returns the changes that lead from nothing to the present.
func (l *layout) All() Changes {
	return Changes{NewSets: l.sets.All(), NewElements: l.elements.All(), Chains: l.chains}
}
