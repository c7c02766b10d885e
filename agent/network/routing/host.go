package routing

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

const (
	loopbackIndex = 1
	addressLabel  = "lo:coracle"
)

// CheckRanges refuses ranges that would cut the host off from a network of its own.
func CheckRanges(plan addressing.Plan) error {
	routes, err := listRoutes()
	if err != nil {
		return err
	}
	for _, route := range routes {
		destination := addressing.Prefix(route.Dst)
		if ours := overlap(plan, destination); ours != "" && route.Protocol != addressing.RouteProtocol {
			name := destination.String()
			if link, err := net.InterfaceByIndex(route.LinkIndex); err == nil {
				name += " dev " + link.Name
			}
			return fmt.Errorf("the cluster's %s overlaps this host's route %s; remove that route, or create the cluster with another range", ours, name)
		}
	}
	return nil
}

// LocalAddresses returns the IPv4 addresses of the host.
func LocalAddresses() ([]netip.Addr, error) {
	addresses, err := listAddresses()
	ips := make([]netip.Addr, len(addresses))
	for i, address := range addresses {
		ips[i] = addressing.Addr(address.IP)
	}
	return ips, err
}

// Enable turns on switches below /proc/sys/net.
func Enable(switches ...string) error {
	for _, name := range switches {
		if err := os.WriteFile("/proc/sys/net/"+name, []byte("1"), 0); err != nil {
			return fmt.Errorf("%w; run the agent as root, with /proc/sys writable", err)
		}
	}
	return nil
}

// uplink is the link that has the node's address.
type uplink struct {
	index, mtu int
	subnets    []netip.Prefix
}

func findUplink(node netip.Addr, addresses []netlink.Addr) (uplink, error) {
	i := slices.IndexFunc(addresses, func(a netlink.Addr) bool { return addressing.Addr(a.IP) == node })
	if i < 0 {
		return uplink{}, fmt.Errorf("no link has the node's address %s; restore it, or restart the agent", node)
	}
	link, err := netlink.LinkByIndex(addresses[i].LinkIndex)
	if err != nil {
		return uplink{}, fmt.Errorf("read the link of %s: %w", node, err)
	}
	found := uplink{index: link.Attrs().Index, mtu: link.Attrs().MTU}
	if found.index == loopbackIndex {
		// Its MTU says nothing of the way out.
		found.mtu = 1500
	}
	for _, address := range addresses {
		if address.LinkIndex == found.index {
			found.subnets = append(found.subnets, addressing.Prefix(address.IPNet).Masked())
		}
	}
	return found, nil
}

// syncAddresses makes these our only addresses. Their scope keeps the kernel
// from choosing them as the source of the host's other traffic.
func syncAddresses(have []netlink.Addr, want ...netip.Addr) error {
	loopback := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex, Name: "lo"}}
	var errs []error
	for _, address := range have {
		if address.Label != addressLabel {
			continue
		}
		if i := slices.Index(want, addressing.Addr(address.IP)); i >= 0 {
			want = slices.Delete(want, i, i+1)
		} else {
			errs = append(errs, netlink.AddrDel(loopback, &address))
		}
	}
	for _, ip := range want {
		address := &netlink.Addr{IPNet: addressing.IPNet(addressing.Single(ip)), Label: addressLabel, Scope: unix.RT_SCOPE_HOST}
		if err := netlink.AddrReplace(loopback, address); err != nil {
			errs = append(errs, fmt.Errorf("add address %s: %w", ip, err))
		}
	}
	return errors.Join(errs...)
}

func listAddresses() ([]netlink.Addr, error) {
	return dump("addresses", func() ([]netlink.Addr, error) { return netlink.AddrList(nil, netlink.FAMILY_V4) })
}

func listRoutes() ([]netlink.Route, error) {
	return dump("routes", func() ([]netlink.Route, error) { return netlink.RouteList(nil, netlink.FAMILY_V4) })
}

// dump lists again when the kernel says that the list changed while it was read.
func dump[T any](what string, list func() ([]T, error)) ([]T, error) {
	items, err := list()
	for tries := 0; errors.Is(err, netlink.ErrDumpInterrupted) && tries < 20; tries++ {
		items, err = list()
	}
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", what, err)
	}
	return items, nil
}
