package checkup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/portholder"
	"coracle/internal/preflight"
	"coracle/proto"
)

func serverPorts(options preflight.Options) []uint16 {
	const peerPort = proto.GatewayPort + 1
	return []uint16{options.APIPort, proto.GatewayPort, peerPort}
}

type neededPort struct {
	network string
	address netip.AddrPort
	use     string
	level   preflight.Level
	cure    string
}

func neededPorts(options preflight.Options, plan addressing.Plan) (needed []neededPort) {
	const stop = "stop that program"
	anywhere := netip.IPv4Unspecified()
	if options.Server {
		for _, port := range serverPorts(options) {
			needed = append(needed, neededPort{"tcp", netip.AddrPortFrom(anywhere, port), "the server", preflight.Fatal, stop})
		}
	}
	if !options.Node {
		return needed
	}
	for _, network := range []string{"udp", "tcp"} {
		needed = append(needed, neededPort{network, netip.AddrPortFrom(plan.DNS(), addressing.DNSPort), "cluster DNS", preflight.Fatal,
			"have that program listen on its own addresses only (for dnsmasq, set bind-interfaces), or stop it"})
	}
	if _, err := net.InterfaceByName(addressing.TunnelLink); err != nil {
		needed = append(needed, neededPort{"udp", netip.AddrPortFrom(anywhere, addressing.TunnelPort), "traffic between subnets", preflight.Warned,
			stop + ", or remove the other VXLAN link"})
	}
	return needed
}

func ports(options preflight.Options, plan addressing.Plan) (faults findings) {
	for _, port := range neededPorts(options, plan) {
		if !taken(port.network, port.address) {
			continue
		}
		holder := portholder.Find(port.network, port.address)
		if options.Installed && strings.HasPrefix(holder, "coracle-") {
			continue
		}
		faults = append(faults, preflight.Fault(port.level, "ports", fmt.Sprintf("%s needs %s port %d, which %s holds",
			port.use, strings.ToUpper(port.network), port.address.Port(), cmp.Or(holder, "another program")), port.cure)...)
	}
	return faults.Or(preflight.Pass("ports", "no other program holds a port that Coracle needs"))
}

// taken can also try an address that the machine does not have yet.
func taken(network string, address netip.AddrPort) bool {
	config := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_FREEBIND, 1) })
	}}
	var socket io.Closer
	var err error
	if network == "tcp" {
		socket, err = config.Listen(context.Background(), "tcp4", address.String())
	} else {
		socket, err = config.ListenPacket(context.Background(), "udp4", address.String())
	}
	if err == nil {
		socket.Close()
	}
	return errors.Is(err, unix.EADDRINUSE)
}
