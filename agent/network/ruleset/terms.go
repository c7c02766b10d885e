package ruleset

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// terms is a part of a rule.
type terms = []expr.Any

// field loads a value of up to four bytes into a register.
type field func(register uint32) terms

// register returns the number of the i-th 32-bit register. The first has two
// numbers, and nft reads a rule best by the older one.
func register(i int) uint32 {
	if i == 0 {
		return unix.NFT_REG_1
	}
	return unix.NFT_REG32_00 + uint32(i)
}

var (
	first = register(0)

	sourceIP        = payload(expr.PayloadBaseNetworkHeader, 12, 4)
	destinationIP   = payload(expr.PayloadBaseNetworkHeader, 16, 4)
	sourcePort      = payload(expr.PayloadBaseTransportHeader, 0, 2)
	destinationPort = payload(expr.PayloadBaseTransportHeader, 2, 2)
	tcpFlags        = payload(expr.PayloadBaseTransportHeader, 13, 1)
	vxlanVNI        = payload(expr.PayloadBaseTransportHeader, 12, 3)
	protocol        = meta(expr.MetaKeyL4PROTO)
	mark            = meta(expr.MetaKeyMARK)
	inLink          = meta(expr.MetaKeyIIF)
	inLinkName      = meta(expr.MetaKeyIIFNAME)
	outLinkName     = meta(expr.MetaKeyOIFNAME)

	sourceType      = fib(expr.Fib{FlagSADDR: true, ResultADDRTYPE: true})
	destinationType = fib(expr.Fib{FlagDADDR: true, ResultADDRTYPE: true})
	// wayBack is zero unless the route to the source leaves by the link that the packet came in on.
	wayBack = fib(expr.Fib{FlagSADDR: true, FlagIIF: true, ResultOIF: true})

	accept  = terms{&expr.Verdict{Kind: expr.VerdictAccept}}
	drop    = terms{&expr.Verdict{Kind: expr.VerdictDrop}}
	notrack = terms{&expr.Notrack{}}
	// translate sends a connection to the backend that was last loaded.
	translate = terms{&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: first, RegProtoMin: register(1)}}
)

func payload(base expr.PayloadBase, offset, length uint32) field {
	return func(r uint32) terms {
		return terms{&expr.Payload{DestRegister: r, Base: base, Offset: offset, Len: length}}
	}
}

func meta(key expr.MetaKey) field {
	return func(r uint32) terms { return terms{&expr.Meta{Key: key, Register: r}} }
}

func tracked(key expr.CtKey) field {
	return func(r uint32) terms { return terms{&expr.Ct{Key: key, Register: r}} }
}

func fib(query expr.Fib) field {
	return func(r uint32) terms {
		load := query
		load.Register = r
		return terms{&load}
	}
}

func randomBelow(n uint32) field {
	return func(r uint32) terms { return terms{&expr.Numgen{Register: r, Modulus: n, Type: unix.NFT_NG_RANDOM}} }
}

// altered is (f & mask) ^ xor.
func altered(f field, mask, xor []byte) field {
	return func(r uint32) terms {
		return append(f(r), &expr.Bitwise{SourceRegister: r, DestRegister: r, Len: uint32(len(mask)), Mask: mask, Xor: xor})
	}
}

func masked(f field, mask []byte) field { return altered(f, mask, make([]byte, len(mask))) }

// load puts fields side by side, from the first register on.
func load(fields ...field) terms {
	var all terms
	for i, f := range fields {
		all = append(all, f(register(i))...)
	}
	return all
}

func compare(f field, op expr.CmpOp, value []byte) terms {
	return append(f(first), &expr.Cmp{Op: op, Register: first, Data: value})
}

func is(f field, value ...byte) terms    { return compare(f, expr.CmpOpEq, value) }
func isNot(f field, value ...byte) terms { return compare(f, expr.CmpOpNeq, value) }

// between includes both ends.
func between(f field, least, most []byte) terms {
	if slices.Equal(least, most) {
		return is(f, least...)
	}
	return append(f(first), &expr.Range{Op: expr.CmpOpEq, Register: first, FromData: least, ToData: most})
}

func within(f field, prefix netip.Prefix) terms {
	return is(masked(f, net.CIDRMask(prefix.Bits(), 32)), prefix.Addr().AsSlice()...)
}

func outside(f field, prefix netip.Prefix) terms {
	return isNot(masked(f, net.CIDRMask(prefix.Bits(), 32)), prefix.Addr().AsSlice()...)
}

func in(set setID, key ...field) terms {
	return append(load(key...), &expr.Lookup{SourceRegister: first, SetName: set.String()})
}

func notIn(set setID, key ...field) terms {
	return append(load(key...), &expr.Lookup{SourceRegister: first, SetName: set.String(), Invert: true})
}

// lookUp loads what a map has for the key, and ends the rule if that is nothing.
func lookUp(set setID, key ...field) terms {
	return append(load(key...), &expr.Lookup{SourceRegister: first, DestRegister: first, IsDestRegSet: true, SetName: set.String()})
}

// dispatch follows the verdict that a map has for the key, if it has one.
func dispatch(set setID, key field) terms {
	return append(key(first), &expr.Lookup{SourceRegister: first, DestRegister: unix.NFT_REG_VERDICT, IsDestRegSet: true, SetName: set.String()})
}

func setMark(to field) terms {
	return append(to(first), &expr.Meta{Key: expr.MetaKeyMARK, SourceRegister: true, Register: first})
}

func jump(chain string) terms { return terms{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
func goTo(chain string) terms { return terms{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }

func rule(parts ...terms) terms { return slices.Concat(parts...) }

func hostOrder(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }
func portBytes(n uint16) []byte { return binary.BigEndian.AppendUint16(nil, n) }
