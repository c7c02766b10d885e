package addressing

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

// ProxyMark is the bit of the packet mark on what the node sends for others.
// NetworkPolicies apply to that, while the node's own packets always reach its pods.
const ProxyMark = 0x2000

// MarkAsProxy is a net.Dialer's Control for a connection that is made for others.
func MarkAsProxy(_, _ string, conn syscall.RawConn) error {
	var err error
	failed := conn.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MARK, ProxyMark) })
	return errors.Join(failed, err)
}
