package streams

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/streaming/pkg/httpstream"

	"coracle/internal/burst"
)

const (
	idleTimeout    = 4 * time.Hour
	streamsTimeout = 30 * time.Second
	// lingering is how long a slow client has to read the end of its output.
	lingering = 5 * time.Minute
)

// upgrade calls serve with a request whose context ends when the client goes,
// which net/http does not notice on a connection that was taken over.
func upgrade(w http.ResponseWriter, r *http.Request, pod *corev1.Pod, serve http.HandlerFunc) error {
	if pod.Spec.NodeName == "" {
		return badRequest("pod %s does not have a host assigned", pod.Name)
	}
	if !httpstream.IsUpgradeRequest(r) {
		return badRequest("Upgrade request required")
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	serve(hijacker{w, cancel}, r.WithContext(ctx))
	return nil
}

type hijacker struct {
	http.ResponseWriter
	gone func()
}

func (h hijacker) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	raw, buffered, err := http.NewResponseController(h.ResponseWriter).Hijack()
	if err != nil {
		return nil, nil, err
	}
	conn := &clientConn{Conn: raw, reader: buffered.Reader, writer: burst.Writer(raw), gone: h.gone}
	return conn, bufio.NewReadWriter(bufio.NewReader(conn), bufio.NewWriter(conn)), nil
}

type clientConn struct {
	net.Conn
	gone    func()
	closing sync.Once
	writer  io.Writer

	reading sync.Mutex
	reader  io.Reader
}

func (c *clientConn) Write(data []byte) (int, error) { return c.writer.Write(data) }

func (c *clientConn) Read(data []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	n, err := c.reader.Read(data)
	if err != nil {
		c.gone()
	}
	return n, err
}

// Close waits for the client to close first. Otherwise its next ping would draw
// a reset, and it would lose the output that it has not read, as in a `kubectl cp`.
func (c *clientConn) Close() error {
	c.closing.Do(func() {
		c.gone()
		_ = c.SetDeadline(time.Now().Add(lingering))
		go func() {
			defer c.Conn.Close()
			if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok && conn.CloseWrite() == nil {
				_, _ = io.Copy(io.Discard, c)
			}
		}()
	})
	return nil
}
