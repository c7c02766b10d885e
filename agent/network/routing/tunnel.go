package routing

import (
	"bytes"
	"errors"
	"fmt"
	"net"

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
	gateways, remotes := make([]netlink.Neigh, len(peers)), make([]netlink.Neigh, len(peers))
	for i, peer := range peers {
		gateways[i], remotes[i] = tunnelEntries(index, peer)
	}
	return index, errors.Join(syncNeighbours(index, unix.AF_INET, gateways), syncNeighbours(index, unix.AF_BRIDGE, remotes))
}

// tunnelEntries lead a packet for a peer to its gateway, whose MAC leads to the peer's address.
func tunnelEntries(tunnel int, peer Peer) (gateway, remote netlink.Neigh) {
	ip := addressing.GatewayOf(peer.Pods)
	gateway = netlink.Neigh{LinkIndex: tunnel, State: netlink.NUD_PERMANENT, IP: ip.AsSlice(), HardwareAddr: addressing.MAC(ip)}
	remote = gateway
	remote.Family, remote.Flags, remote.IP = unix.AF_BRIDGE, netlink.NTF_SELF, peer.Address.AsSlice()
	return gateway, remote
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
	return errors.Join(eachMissing(have, want, netlink.NeighDel), eachMissing(want, have, netlink.NeighSet))
}

// eachMissing acts on those of the entries that are not among others.
func eachMissing(entries, others []netlink.Neigh, act func(*netlink.Neigh) error) error {
	keyOf := func(entry netlink.Neigh) string { return string(entry.IP.To16()) + string(entry.HardwareAddr) }
	among := make(map[string]bool, len(others))
	for _, other := range others {
		among[keyOf(other)] = true
	}
	var errs []error
	for _, entry := range entries {
		if !among[keyOf(entry)] {
			errs = append(errs, act(&entry))
		}
	}
	return errors.Join(errs...)
}
