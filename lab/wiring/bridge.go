// Package wiring connects a lab's hosts to each other, to this machine and,
// through it, to the outside. Every call is safe to repeat.
package wiring

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// Network is a bridge in the caller's network namespace.
type Network struct {
	Bridge string       // at most 11 characters: the hosts' links add four
	Hosts  netip.Prefix // the machine has the first address
}

// Gateway is the machine's address on the network.
func (n Network) Gateway() netip.Addr { return n.Hosts.Addr().Next() }

// Create makes the bridge, and the rules that let traffic out of it.
func (n Network) Create() error {
	// With a fixed address, the bridge does not change it as hosts come and go.
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.HardwareAddr = n.Bridge, hardwareAddress(n.Gateway())
	bridge := &netlink.Bridge{LinkAttrs: attrs}
	if err := netlink.LinkAdd(bridge); err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("create bridge %s (try `modprobe bridge`): %w", n.Bridge, err)
	}
	if err := netlink.AddrReplace(bridge, &netlink.Addr{IPNet: ipNet(n.Gateway(), n.Hosts.Bits())}); err != nil {
		return fmt.Errorf("give bridge %s its address: %w", n.Bridge, err)
	}
	if err := netlink.LinkSetUp(bridge); err != nil {
		return fmt.Errorf("bring bridge %s up: %w", n.Bridge, err)
	}
	return n.addRules()
}

// Remove deletes the bridge, its routes and its rules.
func (n Network) Remove() error {
	return errors.Join(n.removeRules(), deleteLink(n.Bridge))
}

// Plug gives the network namespace of process pid an eth0 on the bridge.
func (n Network) Plug(pid int, address netip.Addr) error {
	bridge, err := netlink.LinkByName(n.Bridge)
	if err != nil {
		return fmt.Errorf("find bridge %s: %w", n.Bridge, err)
	}
	namespace, err := netns.GetFromPid(pid)
	if err != nil {
		return err
	}
	defer namespace.Close()
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MasterIndex, attrs.Flags = n.port(address), bridge.Attrs().Index, net.FlagUp
	cable := netlink.NewVeth(attrs)
	cable.PeerName, cable.PeerNamespace, cable.PeerHardwareAddr = "eth0", netlink.NsFd(namespace), hardwareAddress(address)
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("create link %s (try `modprobe veth`): %w", attrs.Name, err)
	}
	if err := n.configureHost(namespace, address); err != nil {
		return fmt.Errorf("give the host address %s: %w", address, err)
	}
	// Forget that the address did not answer while its host was off.
	_ = netlink.NeighDel(&netlink.Neigh{LinkIndex: bridge.Attrs().Index, IP: address.AsSlice()})
	return nil
}

func (n Network) configureHost(namespace netns.NsHandle, address netip.Addr) error {
	inside, err := netlink.NewHandleAt(namespace, unix.NETLINK_ROUTE)
	if err != nil {
		return err
	}
	defer inside.Close()
	var link netlink.Link
	for _, name := range []string{"lo", "eth0"} {
		if link, err = inside.LinkByName(name); err != nil {
			return err
		}
		if err := inside.LinkSetUp(link); err != nil {
			return err
		}
	}
	if err := inside.AddrAdd(link, &netlink.Addr{IPNet: ipNet(address, n.Hosts.Bits())}); err != nil {
		return err
	}
	return inside.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: n.Gateway().AsSlice()})
}

// Unplug removes a host's link, so that others hear nothing more from it.
func (n Network) Unplug(address netip.Addr) error { return deleteLink(n.port(address)) }

// Plugged reports whether the host whose first process is pid still has its
// link. It loses it when the namespace that holds the bridge is deleted.
func Plugged(pid int) bool {
	_, err := os.Stat(fmt.Sprintf("/proc/%d/root/sys/class/net/eth0", pid))
	return err == nil
}

// Route sends the machine's traffic for a range to a host.
func (n Network) Route(to netip.Prefix, via netip.Addr) error {
	if err := netlink.RouteReplace(&netlink.Route{Dst: ipNet(to.Addr(), to.Bits()), Gw: via.AsSlice()}); err != nil {
		return fmt.Errorf("route %s via %s: %w", to, via, err)
	}
	return nil
}

func (n Network) port(address netip.Addr) string {
	return fmt.Sprintf("%s-%d", n.Bridge, address.As4()[3])
}

func deleteLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if err == nil || errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return fmt.Errorf("delete link %s: %w", name, err)
}

// hardwareAddress is the same at every boot, so that neighbours' caches stay right.
func hardwareAddress(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0xc0}, address.AsSlice()...)
}

func ipNet(address netip.Addr, bits int) *net.IPNet {
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(bits, 32)}
}
