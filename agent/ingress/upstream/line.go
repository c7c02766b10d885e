package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"time"
)

// A line is an HTTP/1.1 connection that is written and read on the request's own goroutine.
// That spares the hand-overs to http.Transport's two goroutines. Nothing watches an
// idle line, so it carries only requests that may be repeated if it turns out to be dead.
type line struct {
	conn     net.Conn
	endpoint *Endpoint
	budget   io.LimitedReader
	reader   *bufio.Reader
	writer   *bufio.Writer
	hangUp   func()
}

var errStale = errors.New("the backend had given up on the connection")

func (e *Endpoint) askDirectly(request *http.Request) (*http.Response, error) {
	if kept := e.takeLine(); kept != nil {
		answer, err := kept.ask(request, true)
		if err == nil || TimedOut(err) || request.Context().Err() != nil || e.isRetired() {
			return answer, err
		}
	}
	conn, err := e.dialer.dial(request.Context(), e)
	if err != nil {
		return nil, err
	}
	fresh := &line{conn: conn, endpoint: e, budget: io.LimitedReader{R: conn}, writer: bufio.NewWriter(conn), hangUp: func() { conn.Close() }}
	fresh.reader = bufio.NewReader(&fresh.budget)
	return fresh.ask(request, false)
}

func (l *line) ask(request *http.Request, reused bool) (*http.Response, error) {
	stop := context.AfterFunc(request.Context(), l.hangUp)
	answer, err := l.converse(request)
	// Some servers say this to an idle connection before they close it.
	if err == nil && reused && answer.StatusCode == http.StatusRequestTimeout {
		err = errStale
	}
	if err != nil {
		stop()
		l.hangUp()
		return nil, err
	}
	answer.Body = &lineBody{line: l, body: answer.Body, stop: stop, whole: answer.Body == http.NoBody, last: answer.Close}
	return answer, nil
}

func (l *line) converse(request *http.Request) (*http.Response, error) {
	if patience := l.endpoint.key.Patience; patience > 0 {
		_ = l.conn.SetReadDeadline(time.Now().Add(patience))
		defer func() { _ = l.conn.SetReadDeadline(time.Time{}) }()
	}
	if err := errors.Join(request.Write(l.writer), l.writer.Flush()); err != nil {
		return nil, err
	}
	l.budget.N = maxAnswerBytes
	for {
		answer, err := http.ReadResponse(l.reader, request)
		switch {
		case err != nil:
			return nil, err
		case answer.StatusCode >= http.StatusOK:
			l.budget.N = math.MaxInt64
			return answer, nil
		case answer.StatusCode == http.StatusSwitchingProtocols || answer.StatusCode < http.StatusContinue:
			return nil, errors.New("the backend answered " + answer.Status)
		}
		if trace := httptrace.ContextClientTrace(request.Context()); trace != nil && trace.Got1xxResponse != nil {
			_ = trace.Got1xxResponse(answer.StatusCode, textproto.MIMEHeader(answer.Header))
		}
	}
}

// lineBody gives its line back once it has been read to the end, and no further.
type lineBody struct {
	line        *line
	body        io.Reader
	stop        func() bool
	whole, last bool
}

func (b *lineBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	b.whole = b.whole || err == io.EOF
	return n, err
}

func (b *lineBody) Close() error {
	l := b.line
	if b.line, b.body = nil, http.NoBody; l == nil {
		return nil
	}
	if clean := b.stop() && b.whole && !b.last && l.reader.Buffered() == 0; !clean || !l.endpoint.keepLine(l) {
		l.hangUp()
	}
	return nil
}

func (e *Endpoint) takeLine() (l *line) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if last := len(e.idle) - 1; last >= 0 {
		l, e.idle = e.idle[last], e.idle[:last]
	}
	return l
}

func (e *Endpoint) keepLine(l *line) (kept bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.retired || len(e.idle) == maxIdle {
		return false
	}
	if e.idle = append(e.idle, l); !e.sweeping {
		e.sweeping = true
		time.AfterFunc(idleLifetime, e.closeIdleLines)
	}
	return true
}

func (e *Endpoint) closeIdleLines() {
	e.mu.Lock()
	idle := e.idle
	e.idle, e.sweeping = nil, false
	e.mu.Unlock()
	for _, l := range idle {
		l.hangUp()
	}
}
