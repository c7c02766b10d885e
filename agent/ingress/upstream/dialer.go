package upstream

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const dialTimeout = 3 * time.Second

// Dialer makes the connections of every upstream, and knows which node each leads to.
type Dialer struct {
	// Control, if set, prepares each socket.
	Control func(network, address string, conn syscall.RawConn) error
	// Nameserver resolves ExternalNames.
	Nameserver atomic.Pointer[string]

	open sync.Map // of *connection, to its *Endpoint
}

// dialError says that nothing was sent.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

type connection struct {
	net.Conn
	dialer *Dialer
}

func (c *connection) Close() error {
	c.dialer.open.Delete(c)
	return c.Conn.Close()
}

// CloseWrite passes on one side's end of an upgraded connection.
func (c *connection) CloseWrite() error { return c.Conn.(*net.TCPConn).CloseWrite() }

func (d *Dialer) dial(ctx context.Context, endpoint *Endpoint) (net.Conn, error) {
	dialer := net.Dialer{Timeout: dialTimeout, Control: d.Control}
	if endpoint.named {
		dialer.Control = d.controlNamed
		dialer.Resolver = &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, *d.Nameserver.Load())
		}}
	}
	conn, err := dialer.DialContext(ctx, "tcp4", endpoint.address)
	if err != nil {
		return nil, dialError{err}
	}
	tracked := &connection{conn, d}
	d.open.Store(tracked, endpoint)
	return tracked, nil
}

// controlNamed holds a name to what the API allows of an endpoint's address, so that it cannot open the node itself to outsiders.
func (d *Dialer) controlNamed(network, address string, conn syscall.RawConn) error {
	if to, _ := netip.ParseAddrPort(address); !to.Addr().IsGlobalUnicast() {
		return fmt.Errorf("%s is a loopback or link-local address", address)
	}
	if d.Control == nil {
		return nil
	}
	return d.Control(network, address, conn)
}

// Abandon closes the connections to endpoints that have left on these nodes, which would
// otherwise wait for minutes. The requests on them move on if they may.
func (d *Dialer) Abandon(silent sets.Set[string]) {
	for conn, value := range d.open.Range {
		if endpoint := value.(*Endpoint); silent.Has(endpoint.node) && endpoint.isRetired() {
			conn.(*connection).Close()
		}
	}
}
