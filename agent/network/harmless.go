package network

import (
	"encoding/binary"
	"net/netip"
	"slices"
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

// harmless recognises the announcements of our own work, such as a pod's coming and going. Any
// other brings a pass over every route, which with a thousand nodes costs as much as a pod's start.
func (n *Network) harmless(m *netlink.Message) bool {
	if m == nil {
		return false
	}
	switch m.Header.Type {
	case unix.RTM_NEWROUTE, unix.RTM_DELROUTE:
		const protocolOffset = 5
		to, _ := netip.AddrFromSlice(attributeOf(m, unix.SizeofRtMsg, unix.RTA_DST))
		return m.Data[protocolOffset] == addressing.RouteProtocol &&
			(m.Header.Type == unix.RTM_NEWROUTE || n.plan.Pods.Contains(to) && !n.links.Connects(addressing.PodLink(to)))
	case unix.RTM_NEWLINK, unix.RTM_DELLINK:
		const flagsOffset = 8
		name := strings.TrimSuffix(string(attributeOf(m, unix.SizeofIfInfomsg, unix.IFLA_IFNAME)), "\x00")
		up := binary.NativeEndian.Uint32(m.Data[flagsOffset:])&unix.IFF_UP != 0
		return strings.HasPrefix(name, addressing.PodLinkPrefix) && (up || !n.links.Connects(name))
	}
	return false
}

func attributeOf(m *netlink.Message, headerSize int, kind uint16) []byte {
	attributes, _ := netlink.UnmarshalAttributes(m.Data[headerSize:])
	if i := slices.IndexFunc(attributes, func(a netlink.Attribute) bool { return a.Type == kind }); i >= 0 {
		return attributes[i].Data
	}
	return nil
}
