package routing

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

// syncTunnel returns the index of the VXLAN link, which exists only while some peer needs it.
func syncTunnel(plan addressing.Plan, mtu int, peers []Peer) (int, error) {
	if len(peers) == 0 {
		return 0, removeTunnel()
	}
	link, err := ensureTunnel(plan, mtu)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return 0, fmt.Errorf("node %s is on another subnet, and the kernel has no VXLAN driver; run `modprobe vxlan`", peers[0].Address)
	} else if errors.Is(err, unix.EADDRINUSE) {
		return 0, fmt.Errorf("node %s is on another subnet, and VXLAN's UDP port %d is in use; stop what holds it", peers[0].Address, addressing.TunnelPort)
	} else if err != nil {
		return 0, fmt.Errorf("set up %s: %w", addressing.TunnelLink, err)
	}
	index := link.Attrs().Index
	// A packet for a peer goes to its gateway, whose MAC leads to the peer's address.
	var gateways, remotes []netlink.Neigh
	for _, peer := range peers {
		gateway := addressing.GatewayOf(peer.Pods)
		entry := netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: gateway.AsSlice(), HardwareAddr: addressing.MAC(gateway)}
		gateways = append(gateways, entry)
		entry.Family, entry.Flags, entry.IP = unix.AF_BRIDGE, netlink.NTF_SELF, peer.Address.AsSlice()
		remotes = append(remotes, entry)
	}
	return index, errors.Join(syncNeighbours(index, unix.AF_INET, gateways), syncNeighbours(index, unix.AF_BRIDGE, remotes))
}

func ensureTunnel(plan addressing.Plan, mtu int) (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = addressing.TunnelLink, mtu, addressing.MAC(plan.Gateway())
	want := &netlink.Vxlan{LinkAttrs: attrs, VxlanId: addressing.TunnelVNI, Port: addressing.TunnelPort, SrcAddr: plan.Node.AsSlice()}
	link, _ := netlink.LinkByName(attrs.Name)
	if have, ok := link.(*netlink.Vxlan); !ok || !have.SrcAddr.Equal(want.SrcAddr) || !bytes.Equal(have.HardwareAddr, want.HardwareAddr) {
		if err := removeTunnel(); err != nil {
			return nil, err
		}
		if err := netlink.LinkAdd(want); err != nil {
			return nil, err
		}
		link = want
	}
	if link.Attrs().MTU != mtu {
		if err := netlink.LinkSetMTU(link, mtu); err != nil {
			return nil, err
		}
	}
	if link.Attrs().Flags&net.FlagUp != 0 {
		return link, nil
	}
	return link, netlink.LinkSetUp(link)
}

func removeTunnel() error {
	link, err := netlink.LinkByName(addressing.TunnelLink)
	if errors.As(err, &netlink.LinkNotFoundError{}) {
		return nil
	} else if err != nil {
		return err
	}
	return netlink.LinkDel(link)
}

func syncNeighbours(link, family int, want []netlink.Neigh) error {
	have, err := dump("neighbours", func() ([]netlink.Neigh, error) { return netlink.NeighList(link, family) })
	if err != nil {
		return err
	}
	var errs []error
	for _, entry := range have {
		if !containsNeighbour(want, entry) {
			errs = append(errs, netlink.NeighDel(&entry))
		}
	}
	for _, entry := range want {
		if !containsNeighbour(have, entry) {
			errs = append(errs, netlink.NeighSet(&entry))
		}
	}
	return errors.Join(errs...)
}

func containsNeighbour(list []netlink.Neigh, entry netlink.Neigh) bool {
	return slices.ContainsFunc(list, func(other netlink.Neigh) bool {
		return other.IP.Equal(entry.IP) && bytes.Equal(other.HardwareAddr, entry.HardwareAddr)
	})
}
