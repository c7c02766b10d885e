// Package switchboard holds one of a server's ports for as long as the server runs,
// and connects each caller to the active server: this one, or another by passing the
// bytes through. TLS runs from end to end.
package switchboard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"sync"
	"time"
)

// patience is how long a caller waits for a server to be active, as during an election.
const patience = 3 * time.Second

// Board is one port.
type Board struct {
	listener net.Listener
	callers  chan net.Conn
}

// Listen opens a port on every address, and takes callers until Close.
func Listen(port uint16) (*Board, error) {
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", port))
	if err != nil {
		return nil, fmt.Errorf("%w; stop the program that has the port", err)
	}
	b := &Board{listener, make(chan net.Conn)}
	go b.accept()
	return b, nil
}

// Close closes the port.
func (b *Board) Close() { b.listener.Close() }

func (b *Board) accept() {
	for {
		switch caller, err := b.listener.Accept(); {
		case err == nil:
			go b.offer(caller)
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond) // out of files, until some caller leaves
		}
	}
}

// Answer returns a listener that gets the callers until it is closed or ctx ends.
func (b *Board) Answer(ctx context.Context) net.Listener {
	ctx, hangUp := context.WithCancel(ctx)
	return line{b, ctx, hangUp}
}

type line struct {
	board  *Board
	ctx    context.Context
	hangUp func()
}

func (l line) Accept() (net.Conn, error) {
	select {
	case conn := <-l.board.callers:
		return conn, nil
	case <-l.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (l line) Addr() net.Addr { return l.board.listener.Addr() }

func (l line) Close() error {
	l.hangUp()
	return nil
}

// Pass connects the callers to the same port of another server until ctx ends, and then drops them.
func (b *Board) Pass(ctx context.Context, server netip.Addr) {
	to := netip.AddrPortFrom(server, b.listener.Addr().(*net.TCPAddr).AddrPort().Port())
	var calls sync.WaitGroup
	defer calls.Wait()
	for callers := b.Answer(ctx); ; {
		caller, err := callers.Accept()
		if err != nil {
			return
		}
		calls.Go(func() { b.pass(ctx, caller, to) })
	}
}

func (b *Board) pass(ctx context.Context, caller net.Conn, to netip.AddrPort) {
	server, err := (&net.Dialer{Timeout: patience}).DialContext(ctx, "tcp", to.String())
	if err != nil {
		// The active server may have just died. Nothing has been read, so its successor can answer.
		select {
		case <-ctx.Done():
			go b.offer(caller)
		case <-time.After(patience):
			caller.Close()
		}
		return
	}
	drop := func() {
		caller.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, drop)()
	var copies sync.WaitGroup
	for _, ends := range [][2]net.Conn{{caller, server}, {server, caller}} {
		copies.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // TLS has no half-closed state, so any end is the end
			drop()
		})
	}
	copies.Wait()
}

func (b *Board) offer(caller net.Conn) {
	select {
	case b.callers <- caller:
	case <-time.After(patience):
		caller.Close()
	}
}
