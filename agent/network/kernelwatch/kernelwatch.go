// Package kernelwatch hears the kernel announce changes to links, routes and
// rules, so that nothing has to poll for them.
package kernelwatch

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/mdlayher/netlink"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Watch is a subscription.
type Watch struct {
	conn *netlink.Conn

	mu      sync.Mutex
	ignored map[string]uint32
}

// Routing subscribes to changes of links, and of IPv4 addresses and routes.
func Routing() (*Watch, error) {
	return open(unix.NETLINK_ROUTE, unix.RTMGRP_LINK|unix.RTMGRP_IPV4_IFADDR|unix.RTMGRP_IPV4_ROUTE)
}

// Rules subscribes to changes of any nftables table.
func Rules() (*Watch, error) { return open(unix.NETLINK_NETFILTER, 1<<(unix.NFNLGRP_NFTABLES-1)) }

func open(family int, groups uint32) (*Watch, error) {
	conn, err := netlink.Dial(family, &netlink.Config{Groups: groups})
	if err != nil {
		return nil, fmt.Errorf("subscribe to the kernel's network changes: %w", err)
	}
	return &Watch{conn: conn, ignored: map[string]uint32{}}, nil
}

// Ignore has the kernel hold back the changes made through a writer's netlink socket, in place of its last.
func (w *Watch) Ignore(writer string, port uint32) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ignored[writer] = port
	const senderOffset = 12
	program := []bpf.Instruction{bpf.LoadAbsolute{Off: senderOffset, Size: 4}}
	for _, port := range w.ignored {
		// The header is in the host's byte order, and a filter loads in the network's.
		sender := binary.BigEndian.Uint32(binary.NativeEndian.AppendUint32(nil, port))
		program = append(program, bpf.JumpIf{Cond: bpf.JumpEqual, Val: sender, SkipFalse: 1}, bpf.RetConstant{Val: 0})
	}
	filter, err := bpf.Assemble(append(program, bpf.RetConstant{Val: ^uint32(0)}))
	if err != nil {
		return err
	}
	return w.conn.SetBPF(filter)
}

// Run calls changed with each announcement, and with nil where some were lost.
// It ends the subscription when it returns.
func (w *Watch) Run(ctx context.Context, changed func(*netlink.Message)) error {
	defer w.Close()
	defer context.AfterFunc(ctx, w.Close)()
	for {
		messages, err := w.conn.Receive()
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, unix.ENOBUFS):
			changed(nil)
		case err != nil:
			return fmt.Errorf("hear the kernel's network changes: %w", err)
		}
		for i := range messages {
			changed(&messages[i])
		}
	}
}

// Close ends the subscription.
func (w *Watch) Close() { w.conn.Close() }
