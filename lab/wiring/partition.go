package wiring

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Port is a host as the bridge sees it.
type Port struct {
	Address netip.Addr
	Pods    netip.Prefix // if it has any
	Side    int          // hosts hear only those on their own side, and the machine
	Silent  bool         // it neither hears nor is heard by anyone
}

func (n Network) partitionTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyBridge, Name: n.table().Name}
}

// Partition makes the bridge drop what the ports must not hear, and nothing else.
// ARP still passes, so a sender sees its packets vanish and gets no error.
func (n Network) Partition(ports []Port) error {
	if !slices.ContainsFunc(ports, func(p Port) bool { return p.Side != 0 || p.Silent }) {
		return deleteTable(n.partitionTable())
	}
	batch, err := nftables.New(nftables.WithSockOptions(roomForManyRules))
	if err != nil {
		return err
	}
	table := batch.AddTable(n.partitionTable())
	batch.DelTable(table)
	batch.AddTable(table)
	add := func(chain *nftables.Chain, terms ...[]expr.Any) {
		batch.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: slices.Concat(terms...)})
	}
	hook := func(name string, hook *nftables.ChainHook) *nftables.Chain {
		chain := batch.AddChain(&nftables.Chain{Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityFilter})
		add(chain, metaIs(expr.MetaKeyPROTOCOL, expr.CmpOpNeq, binaryutil.BigEndian.PutUint16(unix.ETH_P_IP)), verdict(expr.VerdictAccept, ""))
		return chain
	}
	// Postrouting also sees what one host sends to another by way of the machine.
	sending, hearing := hook("sending", nftables.ChainHookPrerouting), hook("hearing", nftables.ChainHookPostrouting)
	drop, sides := verdict(expr.VerdictDrop, ""), map[int]*nftables.Chain{}
	for _, port := range ports {
		if sides[port.Side] == nil {
			sides[port.Side] = batch.AddChain(&nftables.Chain{Table: table, Name: fmt.Sprint("side", port.Side)})
			for _, source := range sourcesBeyond(ports, port.Side) {
				add(sides[port.Side], from(source), drop)
			}
		}
		link := linkName(n.port(port.Address))
		if port.Silent {
			add(sending, metaIs(expr.MetaKeyIIFNAME, expr.CmpOpEq, link), drop)
			add(hearing, metaIs(expr.MetaKeyOIFNAME, expr.CmpOpEq, link), drop)
		} else {
			add(hearing, metaIs(expr.MetaKeyOIFNAME, expr.CmpOpEq, link), verdict(expr.VerdictGoto, sides[port.Side].Name))
		}
	}
	if err := batch.Flush(); err != nil {
		return fmt.Errorf("filter bridge %s (the kernel needs CONFIG_NF_TABLES_BRIDGE): %w", n.Bridge, err)
	}
	return nil
}

// sourcesBeyond are the addresses of the hosts and pods on the other sides.
func sourcesBeyond(ports []Port, side int) []netip.Prefix {
	var sources []netip.Prefix
	for _, port := range ports {
		if port.Side != side {
			sources = append(sources, netip.PrefixFrom(port.Address, 32), port.Pods)
		}
	}
	return slices.DeleteFunc(sources, func(p netip.Prefix) bool { return !p.IsValid() })
}

func roomForManyRules(conn *netlink.Conn) error {
	const size = 64 << 20
	return errors.Join(conn.SetWriteBuffer(size), conn.SetReadBuffer(size))
}

func from(source netip.Prefix) []expr.Any {
	const sourceOffset = 12
	return []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: sourceOffset, Len: 4},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(source.Bits(), 32), Xor: make([]byte, 4)},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: source.Addr().AsSlice()},
	}
}
