package flows

import (
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/network/routing"
)

// ClearUnanswered ends the TCP handshakes that wait for backends on silent nodes.
// The kernel would keep each for two minutes, and send there both its retries
// and any new connection from the same port.
func ClearUnanswered(silent []routing.Peer) error {
	if len(silent) == 0 {
		return nil
	}
	if _, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, unix.AF_INET, unanswered(silent)); err != nil {
		return fmt.Errorf("clear the handshakes with silent nodes: %w", err)
	}
	return nil
}

type unanswered []routing.Peer

func (silent unanswered) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	tcp, isTCP := flow.ProtoInfo.(*netlink.ProtoInfoTCP)
	backend := addressing.Addr(flow.Reverse.SrcIP)
	return isTCP && tcp.State == nl.TCP_CONNTRACK_SYN_SENT &&
		slices.ContainsFunc(silent, func(node routing.Peer) bool { return node.Pods.Contains(backend) || node.Address == backend })
}
