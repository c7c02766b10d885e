// Package oneconn serves HTTPS on a connection that came from no listener.
package oneconn

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"time"
)

// Serve answers the connection in the background, and closes it once it is idle or slow.
// Requests end with ctx.
func Serve(ctx context.Context, conn net.Conn, settings *tls.Config, handler http.Handler) {
	web := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return ctx },
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 90 * time.Second, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelDebug), // strangers must not be able to fill the log
	}
	_ = web.Serve(&listener{Conn: tls.Server(conn, settings)}) // it ends at its second Accept
}

type listener struct {
	net.Conn
	taken bool
}

func (l *listener) Accept() (net.Conn, error) {
	if l.taken {
		return nil, net.ErrClosed
	}
	l.taken = true
	return l.Conn, nil
}

func (l *listener) Addr() net.Addr { return l.LocalAddr() }
func (l *listener) Close() error   { return nil }
