package e2e

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/vishvananda/netns"
)

// Two plain-HTTP registries listen at the machine's address on the lab's network.
const (
	openRegistry     = "10.77.0.1:5000"
	privateRegistry  = "10.77.0.1:5001"
	registryUser     = "tester"
	registryPassword = "open-sesame"
)

func (m *machine) startRegistries() error {
	quiet := registry.Logger(log.New(io.Discard, "", 0))
	for address, handler := range map[string]http.Handler{
		openRegistry:    registry.New(quiet),
		privateRegistry: requirePassword(registry.New(quiet)),
	} {
		_, port, _ := net.SplitHostPort(address)
		listener, err := net.Listen("tcp4", ":"+port)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler}
		m.registries = append(m.registries, server)
		go func() { _ = server.Serve(listener) }()
	}
	return nil
}

func requirePassword(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != registryUser || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// push copies a test image to a registry, and prints its digest.
//
//	push testapp:1 $REGISTRY/shop:stable
func push(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) != 2 {
		ts.Fatalf("usage: push IMAGE REFERENCE")
	}
	source, err := name.NewTag(args[0])
	ts.Check(err)
	image, err := tarball.ImageFromPath(imageArchive, &source)
	ts.Check(err)
	target, err := name.ParseReference(args[1], name.Insecure)
	ts.Check(err)
	ts.Check(remote.Write(target, image, remote.WithTransport(scriptTransport(ts)),
		remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword})))
	digest, err := image.Digest()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), digest)
}

// scriptTransport dials from the script's network namespace, whichever goroutine uses it.
func scriptTransport(ts *testscript.TestScript) *http.Transport {
	namespace, err := netns.Get()
	ts.Check(err)
	ts.Defer(func() { namespace.Close() })
	return &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		var dialling sync.WaitGroup
		dialling.Go(func() {
			runtime.LockOSThread() // the thread ends with this goroutine
			if err = netns.Set(namespace); err == nil {
				conn, err = new(net.Dialer).DialContext(ctx, network, address)
			}
		})
		dialling.Wait()
		return conn, err
	}}
}
