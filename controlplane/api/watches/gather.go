package watches

import (
	"bufio"
	"net/http"
	"sync"

	"k8s.io/streaming/pkg/httpstream"
)

var buffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// Gather has a watch's handler write the events that wait together. HTTP/2 alone makes a frame,
// and a system call, of each 4 KiB.
func Gather(watch http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if httpstream.IsUpgradeRequest(req) {
			watch.ServeHTTP(w, req)
			return
		}
		gathered := &gatherer{ResponseWriter: w}
		defer gathered.passOn()
		watch.ServeHTTP(gathered, req)
	})
}

type gatherer struct {
	http.ResponseWriter
	buffer *bufio.Writer // nil while nothing waits
}

func (g *gatherer) Write(data []byte) (int, error) {
	if g.buffer == nil {
		g.buffer = buffers.Get().(*bufio.Writer)
		g.buffer.Reset(g.ResponseWriter)
	}
	return g.buffer.Write(data)
}

// Flush reports no failure, as the request's context ends with the client.
func (g *gatherer) Flush() {
	g.passOn()
	_ = http.NewResponseController(g.ResponseWriter).Flush()
}

func (g *gatherer) passOn() {
	if g.buffer != nil {
		_ = g.buffer.Flush()
		g.buffer.Reset(nil)
		buffers.Put(g.buffer)
		g.buffer = nil
	}
}
