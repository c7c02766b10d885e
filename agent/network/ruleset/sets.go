package ruleset

import (
	"fmt"
	"net/netip"

	"github.com/google/nftables"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
)

// setID names a set. One with a size exists only while it has elements.
type setID struct {
	kind string
	// size is how many backends the set's frontends have, and seconds is their affinity.
	size, seconds uint32
}

func (s setID) String() string {
	switch {
	case s.seconds > 0:
		return fmt.Sprintf("%s-with-%d-for-%ds", s.kind, s.size, s.seconds)
	case s.size > 0:
		return fmt.Sprintf("%s-with-%d", s.kind, s.size)
	}
	return s.kind
}

// pool is a family of sets that lists backends. A rule can only draw a random
// number below a constant, so each count of backends in use has a set and a rule.
type pool string

const (
	anyNode  pool = "any"
	thisNode pool = "local"
)

// backends maps a frontend and an index to a backend.
func (p pool) backends() setID { return setID{kind: string(p) + "-backends"} }

// sticky maps a frontend with affinity and a backend's address to that backend.
func (p pool) sticky() setID { return setID{kind: string(p) + "-sticky"} }

// stickyKeys holds sticky's keys: before Linux 6.5, a rule cannot ask whether a map lacks a key.
func (p pool) stickyKeys() setID { return setID{kind: string(p) + "-sticky-keys"} }

// sized holds the frontends that have n backends, and that affinity unless it is zero.
func (p pool) sized(n int, seconds uint32) setID { return setID{string(p), uint32(n), seconds} }

var (
	frontends = setID{kind: "frontends"}
	// localFrontends holds those that send outside clients to thisNode's pool.
	localFrontends = setID{kind: "local-frontends"}
	restricted     = setID{kind: "restricted"}
	// admitted pairs each restricted frontend with the ranges that may use it.
	admitted = setID{kind: "admitted"}
	// clients maps a client and what it connected to, to its backend's address. Packets fill it.
	clients = setID{kind: "clients"}
	// hairpins pairs each pod address with itself, as a rule cannot compare two fields.
	hairpins = setID{kind: "hairpins"}
	nodes    = setID{kind: "nodes"}
	// fenced holds the addresses of pods that have been replaced behind the fence.
	fenced = setID{kind: "fenced"}

	fixedSets = []setID{
		frontends, localFrontends, restricted, admitted, clients, hairpins, nodes, fenced,
		anyNode.backends(), anyNode.sticky(), anyNode.stickyKeys(), thisNode.backends(), thisNode.sticky(), thisNode.stickyKeys(),
	}
)

// maxClients bounds the clients that the node keeps an affinity for.
const maxClients = 65536

func (s setID) define() *nftables.Set {
	ip, port := nftables.TypeIPAddr, nftables.TypeInetService
	frontendAnd := func(more ...nftables.SetDatatype) nftables.SetDatatype {
		return nftables.MustConcatSetType(append([]nftables.SetDatatype{ip, nftables.TypeInetProto, port}, more...)...)
	}
	backend := nftables.MustConcatSetType(ip, port)
	// With no ID, the library would draw one from a counter that has no lock.
	set := &nftables.Set{Table: table, Name: s.String(), ID: 1, KeyType: frontendAnd()}
	switch s.kind {
	case anyNode.backends().kind, thisNode.backends().kind:
		// A mark is the plain integer among nft's types.
		set.KeyType, set.IsMap, set.DataType = frontendAnd(nftables.TypeMark), true, backend
	case admitted.kind:
		set.KeyType, set.Interval, set.Concatenation = frontendAnd(ip), true, true
	case anyNode.sticky().kind, thisNode.sticky().kind:
		set.KeyType, set.IsMap, set.DataType = frontendAnd(ip), true, backend
	case anyNode.stickyKeys().kind, thisNode.stickyKeys().kind:
		set.KeyType = frontendAnd(ip)
	case clients.kind:
		set.KeyType, set.IsMap, set.DataType = frontendAnd(ip), true, ip
		set.Dynamic, set.HasTimeout, set.Size = true, true, maxClients
	case hairpins.kind:
		set.KeyType = nftables.MustConcatSetType(ip, ip)
	case nodes.kind, fenced.kind:
		set.KeyType = ip
	}
	return set
}

// element is a member of a set, in the kernel's bytes.
type element struct {
	set                setID
	key, keyEnd, value string
}

func (e element) encode() nftables.SetElement {
	return nftables.SetElement{Key: []byte(e.key), KeyEnd: []byte(e.keyEnd), Val: []byte(e.value)}
}

// elementsOf returns all that stands for a frontend in the kernel.
func elementsOf(f *balance.Frontend) []element {
	if f == nil {
		return nil
	}
	key := keyBytes(f.Key)
	elements := append(anyNode.elements(key, f.Backends, f.AffinitySeconds), element{set: frontends, key: key})
	if f.Local {
		elements = append(elements, element{set: localFrontends, key: key})
		elements = append(elements, thisNode.elements(key, f.LocalBackends, f.AffinitySeconds)...)
	}
	if f.Restricted {
		elements = append(elements, element{set: restricted, key: key})
		for _, source := range f.Sources {
			elements = append(elements, element{set: admitted, key: key + ipBytes(source.Addr()), keyEnd: key + ipBytes(addressing.Last(source))})
		}
	}
	return elements
}

func (p pool) elements(key string, backends []netip.AddrPort, affinity uint32) []element {
	var elements []element
	for i, backend := range backends {
		elements = append(elements, element{set: p.backends(), key: key + string(hostOrder(uint32(i))), value: backendBytes(backend)})
		// Backends are sorted, so those that share an address are neighbours.
		if affinity > 0 && (i == 0 || backends[i-1].Addr() != backend.Addr()) {
			key := key + ipBytes(backend.Addr())
			elements = append(elements, element{set: p.sticky(), key: key, value: backendBytes(backend)}, element{set: p.stickyKeys(), key: key})
		}
	}
	if len(backends) > 1 {
		elements = append(elements, element{set: p.sized(len(backends), 0), key: key})
	}
	if len(backends) > 0 && affinity > 0 {
		elements = append(elements, element{set: p.sized(len(backends), affinity), key: key})
	}
	return elements
}

// delta is a change of elements.
type delta struct{ remove, add []element }

func (d *delta) replace(before, after []element) {
	unmatched := make(map[element]bool, len(before))
	for _, e := range before {
		unmatched[e] = true
	}
	for _, e := range after {
		if !unmatched[e] {
			d.add = append(d.add, e)
		}
		delete(unmatched, e)
	}
	for e := range unmatched {
		d.remove = append(d.remove, e)
	}
}

// Each part of a key or value is padded to four bytes.

func ipBytes(ip netip.Addr) string { return string(ip.AsSlice()) }

func keyBytes(key balance.Key) string {
	return ipBytes(key.IP) + string([]byte{key.Protocol, 0, 0, 0}) + string(portBytes(key.Port)) + "\x00\x00"
}

func backendBytes(backend netip.AddrPort) string {
	return ipBytes(backend.Addr()) + string(portBytes(backend.Port())) + "\x00\x00"
}
