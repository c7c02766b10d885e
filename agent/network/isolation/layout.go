package isolation

import (
	"maps"
	"net/netip"
	"slices"
)

// Shape is what a set's elements hold.
type Shape int

// The shapes of sets.
const (
	Addresses Shape = iota
	AddressesAndPorts
	AddressesToChains
)

// Set names a set of the kernel.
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
	sets     tally[Set]
	elements tally[Element]
	// chains has no empty chain, so nil stands for none in before.
	chains, before map[string][]Rule
}

func newLayout() layout {
	return layout{newTally[Set](), newTally[Element](), map[string][]Rule{}, map[string][]Rule{}}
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
	c.NewSets, c.OldSets = l.sets.changes()
	c.NewElements, c.OldElements = l.elements.changes()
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
	return Changes{NewSets: slices.Collect(maps.Keys(l.sets.counts)), NewElements: slices.Collect(maps.Keys(l.elements.counts)), Chains: l.chains}
}

// tally counts the reasons for each item to exist.
type tally[T comparable] struct {
	counts  map[T]int
	existed map[T]bool
}

func newTally[T comparable]() tally[T] { return tally[T]{map[T]int{}, map[T]bool{}} }

func (t *tally[T]) count(item T, by int) {
	if _, touched := t.existed[item]; !touched {
		t.existed[item] = t.counts[item] > 0
	}
	if t.counts[item] += by; t.counts[item] == 0 {
		delete(t.counts, item)
	}
}

func (t *tally[T]) changes() (added, removed []T) {
	for item, existed := range t.existed {
		if exists := t.counts[item] > 0; exists && !existed {
			added = append(added, item)
		} else if existed && !exists {
			removed = append(removed, item)
		}
	}
	t.existed = map[T]bool{}
	return added, removed
}
