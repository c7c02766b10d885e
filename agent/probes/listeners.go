package probes

import (
	"context"
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"
)

// AwaitListeners returns once all the TCP ports have a listener in the network
// namespace at the path (ours if it is empty), or the container has had its
// time. It asks the kernel: a connection would be seen by the application, and
// use up a one-shot server. Where the kernel won't tell, it waits the time out.
func (t Target) AwaitListeners(ctx context.Context, namespace string, ports []int32) error {
	ctx, cancel := context.WithTimeout(ctx, Patience-t.age())
	defer cancel()
	err := awaitListeners(ctx, namespace, ports)
	if err == nil || ctx.Err() != nil {
		return nil
	}
	<-ctx.Done()
	return err
}

func awaitListeners(ctx context.Context, namespace string, ports []int32) error {
	if len(ports) == 0 {
		return nil
	}
	socket, err := socketIn(namespace)
	if err != nil {
		return err
	}
	defer socket.Close()
	for began := time.Now(); ; {
		open, err := listening(&nl.SocketHandle{Socket: socket})
		if err != nil || !slices.ContainsFunc(ports, func(port int32) bool {
			return !slices.ContainsFunc(open, func(at netip.AddrPort) bool { return int32(at.Port()) == port })
		}) {
			return err
		}
		if err := sleepUntil(ctx, time.Now().Add(backoff(time.Since(began), time.Millisecond))); err != nil {
			return err
		}
	}
}

// Listeners returns the open TCP ports of the network namespace at the path (ours if it is empty).
func Listeners(namespace string) ([]netip.AddrPort, error) {
	socket, err := socketIn(namespace)
	if err != nil {
		return nil, err
	}
	defer socket.Close()
	open, err := listening(&nl.SocketHandle{Socket: socket})
	slices.SortFunc(open, netip.AddrPort.Compare)
	return slices.Compact(open), err
}

func socketIn(namespace string) (_ *nl.NetlinkSocket, err error) {
	inside := netns.None()
	if namespace != "" {
		if inside, err = netns.GetFromPath(namespace); err != nil {
			return nil, err
		}
		defer inside.Close()
	}
	return nl.GetNetlinkSocketAt(inside, netns.None(), unix.NETLINK_SOCK_DIAG)
}

// listening asks for listeners alone. Asking for all sockets, as the library
// and /proc/net/tcp do, walks the machine's whole table, for milliseconds.
func listening(socket *nl.SocketHandle) (open []netip.AddrPort, _ error) {
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		query := make([]byte, 56) // struct inet_diag_req_v2
		query[0], query[1] = family, unix.IPPROTO_TCP
		binary.NativeEndian.PutUint32(query[4:], 1<<netlink.TCP_LISTEN)
		request := nl.NewNetlinkRequest(nl.SOCK_DIAG_BY_FAMILY, unix.NLM_F_DUMP)
		request.Sockets = map[int]*nl.SocketHandle{unix.NETLINK_SOCK_DIAG: socket}
		request.AddRawData(query)
		answers, err := request.Execute(unix.NETLINK_SOCK_DIAG, nl.SOCK_DIAG_BY_FAMILY)
		if err != nil && !errors.Is(err, nl.ErrDumpInterrupted) {
			return nil, err
		}
		for _, answer := range answers { // struct inet_diag_msg
			address := netip.AddrFrom16([16]byte(answer[8:]))
			if family == unix.AF_INET {
				address = netip.AddrFrom4([4]byte(answer[8:]))
			}
			open = append(open, netip.AddrPortFrom(address, binary.BigEndian.Uint16(answer[4:])))
		}
	}
	return open, nil
}
