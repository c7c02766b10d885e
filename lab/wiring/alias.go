package wiring

import (
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func (n Network) aliasTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: n.table().Name + "-alias"}
}

// Alias sends the machine's new connections to alias, which no host has, to a host.
func (n Network) Alias(alias, host netip.Addr) error {
	const destinationOffset = 16
	var batch nftables.Conn
	table := batch.AddTable(n.aliasTable())
	batch.FlushTable(table)
	chain := batch.AddChain(&nftables.Chain{
		Table: table, Name: "output", Type: nftables.ChainTypeNAT, Hooknum: nftables.ChainHookOutput, Priority: nftables.ChainPriorityNATDest,
	})
	batch.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: destinationOffset, Len: 4},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: alias.AsSlice()},
		&expr.Immediate{Register: 1, Data: host.AsSlice()},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
	}})
	if err := batch.Flush(); err != nil {
		return fmt.Errorf("point %s at %s (try `modprobe nft_nat`): %w", alias, host, err)
	}
	return nil
}

// HangUp ends the machine's connections to an alias, as a load balancer would
// when their host is gone. Where the kernel cannot, they time out instead.
func HangUp(alias netip.Addr) {
	sockets, _ := netlink.SocketDiagTCP(unix.AF_INET)
	for _, socket := range sockets {
		if id := socket.ID; id.Destination.Equal(alias.AsSlice()) {
			_ = netlink.SocketDestroy(&net.TCPAddr{IP: id.Source, Port: int(id.SourcePort)}, &net.TCPAddr{IP: id.Destination, Port: int(id.DestinationPort)})
		}
	}
	var translated netlink.ConntrackFilter
	_ = translated.AddIP(netlink.ConntrackOrigDstIP, alias.AsSlice())
	_, _ = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, &translated)
}
