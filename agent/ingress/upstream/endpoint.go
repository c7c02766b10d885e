package upstream

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	maxIdle        = 256
	idleLifetime   = 30 * time.Second
	maxAnswerBytes = 256 << 10 // of the header
	// loopHeader is that of RFC 8586. Via would make nginx stop compressing.
	loopHeader = "Cdn-Loop"
	maxPasses  = 8
)

// Endpoint is one address of an upstream.
type Endpoint struct {
	target
	id      string
	key     Key
	dialer  *Dialer
	general *http.Transport

	mu       sync.Mutex
	requests int
	retired  bool
	drained  chan struct{} // closed once it is retired and has no request
	idle     []*line
	sweeping bool
}

func newEndpoint(t target, key Key, dialer *Dialer) *Endpoint {
	e := &Endpoint{target: t, id: t.id(), key: key, dialer: dialer, drained: make(chan struct{})}
	e.general = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.dial(ctx, e) },
		// An Ingress has no way to name a pod's authority, and no controller checks one by default.
		TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, TLSHandshakeTimeout: 10 * time.Second,
		Protocols: new(http.Protocols), DisableCompression: true, MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleLifetime,
		ResponseHeaderTimeout: key.Patience, MaxResponseHeaderBytes: maxAnswerBytes, ExpectContinueTimeout: time.Second,
	}
	e.general.Protocols.SetHTTP1(!key.HTTP2)
	e.general.Protocols.SetHTTP2(key.HTTP2 && key.TLS)
	e.general.Protocols.SetUnencryptedHTTP2(key.HTTP2 && !key.TLS)
	return e
}

func (e *Endpoint) roundTrip(request *http.Request) (*http.Response, error) {
	if e.node == "" {
		// What is not a pod may be this proxy, and one request going round would take all of its connections.
		if len(request.Header[loopHeader]) >= maxPasses {
			return nil, ErrLoop
		}
		request = request.Clone(request.Context())
		request.Header.Add(loopHeader, "coracle")
	}
	if !e.key.TLS && !e.key.HTTP2 && harmless(request) && request.Header["Upgrade"] == nil {
		return e.askDirectly(request)
	}
	attempt, url := *request, *request.URL
	attempt.URL, url.Host, url.Scheme = &url, e.address, "http"
	if e.key.TLS {
		url.Scheme = "https"
	}
	if request.Body != nil {
		// The transport closes the body even if it cannot connect, and the next endpoint needs it.
		attempt.Body = io.NopCloser(request.Body)
	}
	return e.general.RoundTrip(&attempt)
}

// Drained is closed once an endpoint that has left has answered its last request.
func (e *Endpoint) Drained() <-chan struct{} { return e.drained }

func (e *Endpoint) hold() { e.count(1, false) }

func (e *Endpoint) release() { e.count(-1, false) }

func (e *Endpoint) retire() { e.count(0, true) }

func (e *Endpoint) count(change int, retire bool) {
	e.mu.Lock()
	e.requests, e.retired = e.requests+change, e.retired || retire
	done := e.retired && e.requests == 0
	if done {
		select {
		case <-e.drained:
		default:
			close(e.drained)
		}
	}
	e.mu.Unlock()
	if done {
		e.closeIdleLines()
		e.general.CloseIdleConnections()
	}
}

func (e *Endpoint) isRetired() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.retired
}
