package router

import (
	"cmp"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strings"
	"sync"

	"coracle/agent/ingress/upstream"
)

// Quiet drops what net/http would log, since any client could fill the disk with it.
var Quiet = log.New(io.Discard, "", 0)

// passage is one request on its way through.
type passage struct {
	upstream.Exchange
	route  *route
	target url.URL
	client netip.Addr
	cookie string
}

func (r *route) forward(w http.ResponseWriter, request *http.Request, target url.URL, client netip.Addr) {
	p := &passage{Exchange: upstream.Exchange{Upstream: r.upstream}, route: r, target: target, client: client}
	defer p.Done()
	proxy := httputil.ReverseProxy{Rewrite: p.rewrite, Transport: p, BufferPool: buffers{}, ErrorHandler: refuse, ErrorLog: Quiet}
	if r.site.cookie != nil {
		if cookie, err := request.Cookie(r.site.cookie.Name); err == nil {
			p.cookie, p.Affinity = cookie.Value, cookie.Value
		}
		proxy.ModifyResponse = p.setCookie
	}
	// Or net/http would guess a type where the backend gave none.
	w.Header()["Content-Type"] = nil
	proxy.ServeHTTP(w, request)
}

func (p *passage) rewrite(request *httputil.ProxyRequest) {
	in, out, options := request.In, request.Out, p.route.site.options
	out.URL, out.Host = &p.target, cmp.Or(options.GetBackendHost(), in.Host)
	if out.Host == "" {
		// HTTP/1.0 allows that, as in a load balancer's health check, but the backend is spoken to in 1.1.
		out.Host = in.Context().Value(http.LocalAddrContextKey).(net.Addr).String()
	}
	if limit := options.GetMaxBodyBytes(); limit > 0 && out.Body != nil {
		out.Body = http.MaxBytesReader(nil, out.Body, limit)
	}
	for name := range out.Header {
		if tellsOfProxies(name) {
			delete(out.Header, name)
		}
	}
	scheme, port := "http", "80"
	if in.TLS != nil {
		scheme, port = "https", "443"
	}
	values := []string{p.client.String(), in.Host, scheme, port}
	out.Header["X-Forwarded-For"], out.Header["X-Real-Ip"] = values[0:1:1], values[0:1:1]
	out.Header["X-Forwarded-Host"], out.Header["X-Forwarded-Proto"], out.Header["X-Forwarded-Port"] = values[1:2:2], values[2:3:3], values[3:4:4]
	if prefix := options.GetForwardedPrefix(); prefix != "" {
		out.Header.Set("X-Forwarded-Prefix", prefix)
	}
}

// tellsOfProxies picks the headers that backends believe and that a client could forge. CGI reads _ as -.
func tellsOfProxies(name string) bool {
	if strings.Contains(name, "_") {
		name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	}
	return strings.HasPrefix(name, "X-Forwarded-") || name == "X-Real-Ip" || name == "Proxy"
}

func (p *passage) setCookie(answer *http.Response) error {
	if p.Affinity != p.cookie {
		cookie := *p.route.site.cookie
		cookie.Value = p.Affinity
		answer.Header.Add("Set-Cookie", cookie.String())
	}
	return nil
}

// refuse tells the client the kind of failure, and no address.
func refuse(w http.ResponseWriter, _ *http.Request, err error) {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		http.Error(w, "the body is larger than this Ingress allows", http.StatusRequestEntityTooLarge)
	case errors.Is(err, upstream.ErrNoEndpoint):
		http.Error(w, "the Service of this path is missing, or has no ready pod", http.StatusServiceUnavailable)
	case errors.Is(err, upstream.ErrLoop):
		http.Error(w, "the Service of this path leads back to the Ingress", http.StatusLoopDetected)
	case upstream.TimedOut(err) && upstream.Unsent(err):
		http.Error(w, "the backend cannot be reached; if a NetworkPolicy isolates it, admit the nodes with an ipBlock", http.StatusGatewayTimeout)
	case upstream.TimedOut(err):
		http.Error(w, "the backend did not answer in time", http.StatusGatewayTimeout)
	default:
		http.Error(w, "the backend refused the connection, or gave no valid answer", http.StatusBadGateway)
	}
}

type buffer = [32 << 10]byte

var bufferPool = sync.Pool{New: func() any { return new(buffer) }}

type buffers struct{}

func (buffers) Get() []byte  { return bufferPool.Get().(*buffer)[:] }
func (buffers) Put(b []byte) { bufferPool.Put((*buffer)(b)) }
