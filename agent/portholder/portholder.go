// Package portholder names the program that holds a port of the host, for messages.
package portholder

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Find returns, for "tcp" or "udp", a text such as "nginx (pid 412)", or "" if it cannot tell.
func Find(network string, address netip.AddrPort) string {
	wanted := socketsOn(network, address)
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, descriptor := range descriptors {
		if target, _ := os.Readlink(descriptor); wanted[target] {
			process := filepath.Dir(filepath.Dir(descriptor))
			name, _ := os.ReadFile(filepath.Join(process, "comm"))
			return fmt.Sprintf("%s (pid %s)", strings.TrimSpace(string(name)), filepath.Base(process))
		}
	}
	return ""
}

// socketsOn names sockets as the links in /proc do.
func socketsOn(network string, address netip.AddrPort) map[string]bool {
	list := netlink.SocketDiagUDP
	if network == "tcp" {
		list = netlink.SocketDiagTCP
	}
	found := map[string]bool{}
	for _, family := range []uint8{unix.AF_INET, unix.AF_INET6} {
		sockets, _ := list(family)
		for _, socket := range sockets {
			local := socket.ID.Source
			collides := local.IsUnspecified() || address.Addr().IsUnspecified() || local.Equal(address.Addr().AsSlice())
			if collides && socket.ID.SourcePort == address.Port() && socket.ID.DestinationPort == 0 {
				found[fmt.Sprintf("socket:[%d]", socket.INode)] = true
			}
		}
	}
	return found
}
