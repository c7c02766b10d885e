package e2e

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"runtime"
	"sync"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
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

// requirePassword trades the password for a bearer token, as the public registries do.
func requirePassword(next http.Handler) http.Handler {
	token := rand.Text()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		switch {
		case r.URL.Path == "/token" && user == registryUser && password == registryPassword:
			fmt.Fprintf(w, `{"token":%q}`, token)
		case r.Header.Get("Authorization") == "Bearer "+token:
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+privateRegistry+`/token",service="test"`)
			http.Error(w, `{"errors":[{"code":"UNAUTHORIZED","message":"authentication required"}]}`, http.StatusUnauthorized)
		}
	})
}

// push copies a test image to a registry, and prints its digest.
//
//	push [-official] testapp:1 $REGISTRY/shop:stable
func push(ts *testscript.TestScript, neg bool, args []string) {
	official := len(args) > 0 && args[0] == "-official"
	if official {
		args = args[1:]
	}
	if neg || len(args) != 2 {
		ts.Fatalf("usage: push [-official] IMAGE REFERENCE")
	}
	source, err := name.NewTag(args[0])
	ts.Check(err)
	image, err := tarball.ImageFromPath(imageArchive, &source)
	ts.Check(err)
	target, err := name.ParseReference(args[1], name.Insecure)
	ts.Check(err)
	var pushed mutate.Appendable = image
	if official {
		pushed = likeOfficial(ts, image)
	}
	ts.Check(remote.Push(target, pushed.(remote.Taggable), remote.WithTransport(scriptTransport(ts)),
		remote.WithAuth(&authn.Basic{Username: registryUser, Password: registryPassword})))
	digest, err := pushed.Digest()
	ts.Check(err)
	fmt.Fprintln(ts.Stdout(), digest)
}

// likeOfficial gives an image the shape of a public one: it is one of several
// platforms in an index, and its last layer adds /added and deletes /bin/yes.
func likeOfficial(ts *testscript.TestScript, image v1.Image) v1.ImageIndex {
	var changes bytes.Buffer
	files := tar.NewWriter(&changes)
	ts.Check(files.AddFS(fstest.MapFS{"added": {Mode: 0o644}, "bin": {Mode: fs.ModeDir | 0o755}, "bin/.wh.yes": {}}))
	ts.Check(files.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(changes.Bytes())), nil })
	ts.Check(err)
	image, err = mutate.AppendLayers(image, layer)
	ts.Check(err)
	built := func(image v1.Image, os, architecture string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: os, Architecture: architecture}}}
	}
	return mutate.AppendManifests(empty.Index,
		built(empty.Image, "linux", "s390x"), built(image, "linux", runtime.GOARCH), built(empty.Image, "unknown", "unknown"))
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
