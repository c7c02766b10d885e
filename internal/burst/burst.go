// Package burst makes bulk streams cheap: large messages, each sent with one
// system call. crypto/tls alone makes one for each 16 KiB record.
// Receive passes bulk data on without a copy.
package burst

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"sync"
)

const recordBytes = 16 << 10

var buffers = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// Conn goes under TLS. By itself it changes nothing.
type Conn struct {
	net.Conn
	mu       sync.Mutex
	gathered *bytes.Buffer // nil outside a large write
}

func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.gathered != nil {
		return c.gathered.Write(data)
	}
	return c.Conn.Write(data)
}

// Over returns secure, which must run over c, with its large writes gathered.
func (c *Conn) Over(secure net.Conn) net.Conn { return &over{Conn: secure, under: c} }

// Writer is Over for a connection that a Listener accepted. Any other is returned as it is.
func Writer(conn net.Conn) io.Writer {
	if secure, isTLS := conn.(*tls.Conn); isTLS {
		if under, accepted := secure.NetConn().(*Conn); accepted {
			return under.Over(secure)
		}
	}
	return conn
}

type over struct {
	net.Conn
	under   *Conn
	writing sync.Mutex
}

func (o *over) Write(data []byte) (int, error) {
	o.writing.Lock()
	defer o.writing.Unlock()
	if len(data) <= recordBytes {
		return o.Conn.Write(data)
	}
	gathered := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(gathered)
	gathered.Reset()
	o.under.mu.Lock()
	o.under.gathered = gathered
	o.under.mu.Unlock()
	n, err := o.Conn.Write(data)
	o.under.mu.Lock()
	defer o.under.mu.Unlock()
	if o.under.gathered = nil; err == nil {
		_, err = gathered.WriteTo(o.under.Conn)
	}
	return n, err
}

// Listener accepts Conns.
type Listener struct{ net.Listener }

// Accept implements net.Listener.
func (l Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn}, nil
}
