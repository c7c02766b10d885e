package ruleset

import (
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

// masqueradeBit marks, between two hooks, a packet whose replies must come back through this node.
const masqueradeBit = 0x4000

var loopback = netip.MustParsePrefix("127.0.0.0/8")

type chain struct {
	nftables.Chain
	rules []terms
}

func plain(name string, rules ...terms) chain {
	return chain{nftables.Chain{Table: table, Name: name}, rules}
}

func hooked(name string, kind nftables.ChainType, hook *nftables.ChainHook, priority *nftables.ChainPriority, rules ...terms) chain {
	return chain{nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: priority}, rules}
}

// match is a way to find a packet's frontend: by its address, or as a port of the node.
type match struct {
	name string
	// address is the packet's destination as the frontend's key has it.
	address field
}

var (
	byAddress = match{"address", destinationIP}
	byPort    = match{"port", masked(destinationIP, make([]byte, 4))}
	matches   = []match{byAddress, byPort}
)

func (m match) key(more ...field) []field {
	return append([]field{m.address, protocol, destinationPort}, more...)
}

func (m match) chain(p pool) string { return string(p) + "-by-" + m.name }

// fixedChains returns the chains that depend on no Service.
func fixedChains(plan addressing.Plan) []chain {
	filter, nat := nftables.ChainTypeFilter, nftables.ChainTypeNAT
	chains := []chain{
		hooked("screen", filter, nftables.ChainHookPrerouting, nftables.ChainPriorityRaw, screenRules(plan)...),
		hooked("screen-output", filter, nftables.ChainHookOutput, nftables.ChainPriorityRaw,
			rule(is(sourceIP, plan.DNS().AsSlice()...), is(sourcePort, portBytes(addressing.DNSPort)...), notrack),
			rule(toDNS(plan), notrack)),
		hooked("prerouting", nat, nftables.ChainHookPrerouting, nftables.ChainPriorityNATDest, jump("services")),
		hooked("output", nat, nftables.ChainHookOutput, nftables.ChainPriorityNATDest, jump("services")),
		hooked("postrouting", nat, nftables.ChainHookPostrouting, nftables.ChainPriorityNATSource, postroutingRules(plan)...),
		hooked("forward", filter, nftables.ChainHookForward, nftables.ChainPriorityFilter, forwardRules(plan)...),
		plain("services",
			rule(in(frontends, byAddress.key()...), goTo("by-address")),
			rule(in(frontends, byPort.key()...), is(destinationType, hostOrder(unix.RTN_LOCAL)...), goTo("by-port")),
			rule(within(destinationIP, plan.Services), goTo("refuse"))),
		plain("refuse",
			// Unlike ICMP, a reset has no rate limit.
			rule(is(protocol, unix.IPPROTO_TCP), terms{&expr.Reject{Type: unix.NFT_REJECT_TCP_RST}}),
			terms{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: icmpPortUnreachable}}),
		plain("masquerading", masqueradeRules(plan)...),
	}
	for _, m := range matches {
		foreign := outside(sourceIP, plan.Pods)
		chains = append(chains, plain("by-"+m.name,
			rule(in(restricted, m.key()...), notIn(admitted, m.key(sourceIP)...), drop),
			rule(foreign, in(localFrontends, m.key()...), isNot(sourceType, hostOrder(unix.RTN_LOCAL)...), goTo(m.chain(thisNode))),
			rule(foreign, setMark(altered(mark, hostOrder(^uint32(masqueradeBit)), hostOrder(masqueradeBit)))),
			goTo(m.chain(anyNode))))
	}
	return chains
}

const icmpPortUnreachable = 3

func toDNS(plan addressing.Plan) terms {
	return rule(is(destinationIP, plan.DNS().AsSlice()...), is(destinationPort, portBytes(addressing.DNSPort)...))
}

// screenRules see every packet that arrives, before connection tracking does.
func screenRules(plan addressing.Plan) []terms {
	fromWire := isNot(inLink, hostOrder(1)...)
	// This matches only if some socket would take the packet.
	listening := is(func(r uint32) terms { return terms{&expr.Socket{Key: expr.SocketKeyTransparent, Register: r}} }, 0)
	return []terms{
		// A pod may speak only from its own address.
		rule(is(inLinkName, []byte(addressing.PodLinkPrefix)...), is(wayBack, hostOrder(0)...), drop),
		rule(in(fenced, sourceIP), drop),
		// Node ports on 127.0.0.1 need route_localnet, which must not open the host's loopback to others.
		rule(fromWire, within(destinationIP, loopback), drop),
		rule(fromWire, within(sourceIP, loopback), drop),
		// An untracked query is not translated, so it stays on this node. With no
		// agent listening, it goes on to the frontend that leads to the other nodes.
		rule(toDNS(plan), listening, notrack),
		// Only nodes may put packets into the tunnel.
		rule(toTunnel(), notIn(nodes, sourceIP), drop),
	}
}

func toTunnel() terms {
	return rule(is(protocol, unix.IPPROTO_UDP), is(destinationPort, portBytes(addressing.TunnelPort)...), is(vxlanVNI, 0, 0, addressing.TunnelVNI))
}

func forwardRules(plan addressing.Plan) []terms {
	const syn, maxSegmentOption = 0x02, 2
	// Tell both ends of a connection the smallest MTU on their way, as nodes' MTUs may differ.
	clamp := rule(is(protocol, unix.IPPROTO_TCP), isNot(masked(tcpFlags, []byte{syn}), 0), terms{
		&expr.Rt{Register: first, Key: expr.RtTCPMSS},
		&expr.Byteorder{SourceRegister: first, DestRegister: first, Op: expr.ByteorderHton, Len: 2, Size: 2},
		&expr.Exthdr{SourceRegister: first, Op: expr.ExthdrOpTcpopt, Type: maxSegmentOption, Offset: 2, Len: 2},
	})
	return []terms{
		// What escaped translation would circle on the loopback link.
		rule(within(destinationIP, plan.Services), drop),
		// A Service could lead a pod to the tunnel's port, where it would arrive with its node's address.
		rule(within(sourceIP, plan.Pods), toTunnel(), drop),
		rule(within(sourceIP, plan.Cluster), clamp),
		rule(within(destinationIP, plan.Cluster), clamp),
	}
}

func postroutingRules(plan addressing.Plan) []terms {
	return []terms{
		// A VXLAN packet inherits its load's mark. Left on, the mark would have it
		// translated too, which corrupts its checksum where that is offloaded.
		rule(isNot(masked(mark, hostOrder(masqueradeBit)), hostOrder(0)...), setMark(masked(mark, hostOrder(^uint32(masqueradeBit)))), goTo("masquerading")),
		rule(in(hairpins, sourceIP, destinationIP), goTo("masquerading")),
		rule(within(sourceIP, plan.Pods), outside(destinationIP, plan.Cluster), goTo("masquerading")),
		// The far node would answer an outside client directly, past our connection tracking.
		rule(is(outLinkName, []byte(addressing.TunnelLink+"\x00")...), outside(sourceIP, plan.Cluster), goTo("masquerading")),
	}
}

// masqueradeRules draw ports at random, or two connections that begin together could get the same one.
func masqueradeRules(plan addressing.Plan) []terms {
	return []terms{
		rule(is(destinationType, hostOrder(unix.RTN_LOCAL)...), accept),
		rule(within(destinationIP, plan.Cluster), terms{
			&expr.Immediate{Register: first, Data: plan.Gateway().AsSlice()},
			&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, FullyRandom: true},
		}),
		{&expr.Masq{FullyRandom: true}},
	}
}

// pickChains returns the chains that choose a backend. They have a rule for each sized set.
func pickChains(sized []setID) []chain {
	var chains []chain
	for _, m := range matches {
		for _, p := range []pool{anyNode, thisNode} {
			chains = append(chains, plain(m.chain(p), pickRules(m, p, sized)...))
		}
	}
	return chains
}

func pickRules(m match, p pool, sized []setID) []terms {
	var sticky []setID
	var draws []terms
	for _, set := range sized {
		switch {
		case set.kind != string(p):
		case set.seconds > 0:
			sticky = append(sticky, set)
		default:
			draws = append(draws, rule(in(set, m.key()...), m.draw(p, set.size), translate))
		}
	}
	// The first backend serves a frontend that has only one, and also a packet
	// that went through the rules above while its frontend changed size.
	return slices.Concat(affinityRules(m, p, sticky), draws, []terms{rule(m.draw(p, 1), translate), goTo("refuse")})
}

// draw loads one of the first n backends of the packet's frontend.
func (m match) draw(p pool, n uint32) terms { return lookUp(p.backends(), m.key(randomBelow(n))...) }
