// Package scrapeport holds the port on which monitoring tools call a node. It passes
// each connection on to the server, which ends its TLS, checks the caller and asks the
// node for figures. So a node sees no caller's token, and holds no key that could pass
// for a server's. Without a server, the node says only that it is alive.
package scrapeport

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"golang.org/x/net/netutil"
	"k8s.io/client-go/util/cert"

	"coracle/internal/liveness"
	"coracle/internal/oneconn"
	"coracle/proto"
)

// maxCallers are served at a time. More wait.
const maxCallers = 64

// Relay returns when the connection has ended, or with an error before it has touched it.
type Relay func(context.Context, net.Conn) error

// Run serves until ctx ends. A node whose port is taken still runs pods.
func Run(ctx context.Context, log *slog.Logger, node string, relay Relay) {
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", proto.ScrapePort))
	if err != nil {
		log.Warn("the node's metrics are served only through the API; free the port and restart the agent", "cause", err)
		return
	}
	listener = netutil.LimitListener(listener, maxCallers)
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	identity := sync.OnceValues(func() (*tls.Certificate, error) { return selfSigned(node) })
	alone := &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return identity() }}
	var calls sync.WaitGroup
	defer calls.Wait()
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			calls.Go(func() {
				if err := relay(ctx, conn); err != nil {
					oneconn.Serve(ctx, conn, alone, liveness.Before(http.HandlerFunc(refuse)))
				}
			})
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(50 * time.Millisecond) // out of files, until some caller leaves
		}
	}
}

func selfSigned(node string) (*tls.Certificate, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey(node, nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	return &pair, err
}

func refuse(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Connection", "close") // the next one may find the server
	http.Error(w, "this node is not connected to a server, so it cannot check who is asking; only /livez is served", http.StatusServiceUnavailable)
}
