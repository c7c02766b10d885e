package podlink

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
)

const podEnd = "eth0"

// connect makes a pod's namespace and link. The pod has a /32 and a default
// route, so all that it sends, even to a neighbour, is routed by the node.
func (l *Links) connect(a Attachment, mtu int) error {
	var namespace *os.File
	var inside *netlink.Handle
	err := inNamespace(creating, func() (err error) {
		if err = disableIPv6("default"); err != nil {
			return err
		}
		if namespace, err = os.Open(threadNamespace); err != nil {
			return err
		}
		inside, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	defer namespace.Close()
	if err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	defer inside.Close()
	if a.Gated {
		if err := installShutGate(namespace); err != nil {
			return err
		}
	}
	hostEnd, err := l.addVeth(a.IP, namespace, mtu)
	if err != nil {
		return err
	}
	if err := l.raiseHostEnd(hostEnd, a.IP); err != nil {
		return fmt.Errorf("route to %s: %w", a.IP, err)
	}
	if err := l.raisePodEnd(inside, a.IP); err != nil {
		return fmt.Errorf("set up the pod's %s: %w", podEnd, err)
	}
	// The end that came up first drops packets until the kernel has noticed its
	// carrier. Asking about the link makes it notice now.
	if _, err := netlink.LinkByIndex(hostEnd.Attrs().Index); err != nil {
		return err
	}
	return pin(namespace, a.NetNS)
}

// addVeth makes the pod's end in place: to move it there would wait for an RCU grace period.
func (l *Links) addVeth(ip netip.Addr, namespace *os.File, mtu int) (netlink.Link, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = addressing.PodLink(ip), mtu, addressing.MAC(l.plan.Gateway())
	// By default each end allocates queues, and their sysfs entries, for every CPU.
	attrs.NumTxQueues, attrs.NumRxQueues = 1, 1
	veth := netlink.NewVeth(attrs)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = podEnd, addressing.MAC(ip), netlink.NsFd(namespace.Fd())
	err := netlink.LinkAdd(veth)
	if errors.Is(err, unix.EEXIST) {
		if err = removeLink(attrs.Name); err == nil {
			err = netlink.LinkAdd(veth)
		}
	}
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, errors.New("the kernel has no veth driver; run `modprobe veth`, or use a kernel with CONFIG_VETH")
	} else if err != nil {
		return nil, fmt.Errorf("add link %s: %w", attrs.Name, err)
	}
	// Or a pod could pose as the node's IPv6 router.
	return veth, disableIPv6(attrs.Name)
}

func (l *Links) raiseHostEnd(link netlink.Link, ip netip.Addr) error {
	if err := netlink.LinkSetUp(link); err != nil {
		return err
	}
	if err := netlink.NeighSet(neighbour(link, ip)); err != nil {
		return err
	}
	route := hostRoute(ip)
	route.LinkIndex, route.Src = link.Attrs().Index, l.plan.Gateway().AsSlice()
	return netlink.RouteReplace(route)
}

func (l *Links) raisePodEnd(inside *netlink.Handle, ip netip.Addr) error {
	if err := inside.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}}); err != nil {
		return err
	}
	link, err := inside.LinkByName(podEnd)
	if err != nil {
		return err
	}
	if err := inside.AddrAdd(link, &netlink.Addr{IPNet: addressing.IPNet(addressing.Single(ip))}); err != nil {
		return err
	}
	if err := inside.LinkSetUp(link); err != nil {
		return err
	}
	if err := inside.NeighSet(neighbour(link, l.plan.Gateway())); err != nil {
		return err
	}
	return inside.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: l.plan.Gateway().AsSlice(), Flags: unix.RTNH_F_ONLINK})
}

// disconnect silences a pod by taking its route, which its packets also need to
// pass the check of their source. To delete the link would take tens of
// milliseconds, while the kernel clears away unpinned namespaces in batches.
func (l *Links) disconnect(a Attachment) error {
	if err := netlink.RouteDel(hostRoute(a.IP)); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("remove the route to %s: %w", a.IP, err)
	}
	l.closeGate(a.UID)
	return l.forget(a.UID)
}

func hostRoute(ip netip.Addr) *netlink.Route {
	return &netlink.Route{Dst: addressing.IPNet(addressing.Single(ip)), Scope: netlink.SCOPE_LINK, Protocol: addressing.RouteProtocol}
}

func neighbour(link netlink.Link, ip netip.Addr) *netlink.Neigh {
	return &netlink.Neigh{LinkIndex: link.Attrs().Index, State: netlink.NUD_PERMANENT, IP: ip.AsSlice(), HardwareAddr: addressing.MAC(ip)}
}

func disableIPv6(link string) error {
	err := os.WriteFile("/proc/sys/net/ipv6/conf/"+link+"/disable_ipv6", []byte("1"), 0)
	if errors.Is(err, fs.ErrNotExist) {
		// The kernel has no IPv6, or the link's MTU is too small for it.
		return nil
	}
	return err
}
