package machine

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os/user"
	"slices"

	"github.com/vishvananda/netlink"
)

// nic is one address of a link.
type nic struct {
	address netip.Addr
	// hasDefault says that the default route leaves by the link.
	hasDefault bool
	// software is true of what Docker, libvirt, a lab or a VPN makes.
	software bool
}

// hypervisorNAT is the network that VirtualBox and QEMU give each VM to itself.
var hypervisorNAT = netip.MustParsePrefix("10.0.2.0/24")

// chooseAddress picks the address that other machines are most likely to reach. That is the
// default route's, but for a VM whose first link only leads out: under Vagrant, the first always does.
func chooseAddress(nics []nic, vagrant bool) (netip.Addr, error) {
	if len(nics) == 0 {
		return netip.Addr{}, errors.New("this machine has no IPv4 address; bring its network up, or give --address 127.0.0.1 for a cluster of one")
	}
	rank := func(n nic) int {
		switch {
		case n.software && !n.hasDefault:
			return 4
		case hypervisorNAT.Contains(n.address):
			return 3
		case n.hasDefault && vagrant:
			return 2
		case n.hasDefault:
			return 0
		}
		return 1
	}
	return slices.MinFunc(nics, func(a, b nic) int { return cmp.Compare(rank(a), rank(b)) }).address, nil
}

// ownAddress applies chooseAddress to this machine.
func ownAddress() (netip.Addr, error) {
	nics, err := listNICs()
	if err != nil {
		return netip.Addr{}, fmt.Errorf("list this machine's addresses: %w", err)
	}
	_, noVagrant := user.Lookup("vagrant")
	return chooseAddress(nics, noVagrant == nil)
}

func listNICs() (nics []nic, err error) {
	links, linksErr := netlink.LinkList()
	addresses, addressesErr := netlink.AddrList(nil, netlink.FAMILY_V4)
	defaults, routesErr := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_DST)
	for _, link := range links {
		attrs := link.Attrs()
		if attrs.Flags&net.FlagUp == 0 || attrs.Flags&net.FlagLoopback != 0 {
			continue
		}
		for _, address := range addresses {
			if ip, _ := netip.AddrFromSlice(address.IP.To4()); address.LinkIndex == attrs.Index && ip.IsGlobalUnicast() {
				nics = append(nics, nic{
					address:    ip,
					hasDefault: len(defaults) > 0 && defaults[0].LinkIndex == attrs.Index,
					software:   slices.Contains([]string{"bridge", "tuntap", "wireguard", "vxlan", "dummy"}, link.Type()),
				})
			}
		}
	}
	return nics, errors.Join(linksErr, addressesErr, routesErr)
}

func isLocal(address netip.Addr) bool {
	all, _ := net.InterfaceAddrs() // with no list, no address is ours
	return slices.ContainsFunc(all, func(own net.Addr) bool {
		prefix, err := netip.ParsePrefix(own.String())
		return err == nil && prefix.Addr() == address
	})
}
