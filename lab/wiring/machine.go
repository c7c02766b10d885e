package wiring

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// CheckFree fails if the machine already has a route into the range.
func CheckFree(wanted netip.Prefix) error {
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	if err != nil {
		return fmt.Errorf("list routes: %w", err)
	}
	for _, route := range routes {
		// Shorter prefixes are default routes, or the halves into which a VPN splits one.
		taken, err := netip.ParsePrefix(route.Dst.String())
		if err != nil || taken.Bits() < 8 || !taken.Overlaps(wanted) {
			continue
		}
		holder := taken.String()
		if link, err := netlink.LinkByIndex(route.LinkIndex); err == nil {
			holder += " on " + link.Attrs().Name
		}
		return fmt.Errorf("%s is in use: this machine has a route to %s", wanted, holder)
	}
	return nil
}

const forwardingSetting = "/proc/sys/net/ipv4/ip_forward"

// Forwarding reports whether the machine passes packets on.
func Forwarding() bool {
	value, _ := os.ReadFile(forwardingSetting)
	return strings.HasPrefix(string(value), "1")
}

// StartForwarding makes the machine pass packets on.
func StartForwarding() error { return os.WriteFile(forwardingSetting, []byte("1"), 0) }

// StopForwarding undoes StartForwarding, unless there is a bridge: another lab,
// Docker or libvirt has come to rely on it then.
func StopForwarding() error {
	links, err := netlink.LinkList()
	if err != nil || slices.ContainsFunc(links, func(link netlink.Link) bool { return link.Type() == "bridge" }) {
		return err
	}
	return os.WriteFile(forwardingSetting, []byte("0"), 0)
}

// Nameservers lists the machine's name servers that a host can reach. Where the
// machine asks systemd-resolved on loopback, they are the ones that it asks.
func Nameservers() []netip.Addr {
	for _, file := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf", "/run/NetworkManager/no-stub-resolv.conf"} {
		text, _ := os.ReadFile(file)
		if servers := slices.DeleteFunc(parseNameservers(string(text)), unroutable); len(servers) > 0 {
			return servers
		}
	}
	return nil
}

func unroutable(address netip.Addr) bool {
	_, err := netlink.RouteGet(address.AsSlice())
	return err != nil
}

// parseNameservers leaves out those that a host could not use.
func parseNameservers(resolvConf string) []netip.Addr {
	var servers []netip.Addr
	for line := range strings.Lines(resolvConf) {
		if fields := strings.Fields(line); len(fields) >= 2 && fields[0] == "nameserver" {
			if server, err := netip.ParseAddr(fields[1]); err == nil && server.Is4() && !server.IsLoopback() {
				servers = append(servers, server)
			}
		}
	}
	return servers
}
