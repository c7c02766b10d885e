package runtime

import (
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"coracle/agent/images"
	"coracle/internal/must"
)

func quietRegistry() http.Handler { return registry.New(registry.Logger(log.New(io.Discard, "", 0))) }

func versioned(version string) v1.Image {
	return busybox(v1.Config{}, layer(map[string]string{"version": version}))
}

func (n *node) versionOf(image string) string {
	return n.output(launchOf(n.Runtime, n.config, image, "cat /version"))
}

func ociArchive(t *testing.T, reference string, image v1.Image) io.Reader {
	folder := must.Get(layout.Write(t.TempDir(), empty.Index))
	must.Do(folder.AppendImage(image, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": reference})))
	return bytes.NewReader(must.Get(exec.Command("tar", "-cC", string(folder), ".").Output()))
}

func TestImport(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	var zipped bytes.Buffer
	zipper := must.Get(gzip.NewWriterLevel(&zipped, gzip.BestSpeed))
	must.Get(io.Copy(zipper, archiveOf("app:1", versioned("zipped"))))
	must.Do(zipper.Close())
	expect(t, "names", fmt.Sprint(must.Get(n.Images.Import(t.Context(), &zipped))), "[docker.io/library/app:1]")
	expect(t, "version", n.versionOf("app:1"), "zipped")
	must.Get(n.Images.Import(t.Context(), ociArchive(t, "app:1", versioned("oci"))))
	expect(t, "version after a second import", n.versionOf("docker.io/library/app:1"), "oci")

	var deep []v1.Layer
	for number := range 60 {
		deep = append(deep, layer(map[string]string{"version": fmt.Sprint(number)}))
	}
	must.Get(n.Images.Import(t.Context(), archiveOf("deep", busybox(v1.Config{}, deep...))))
	expect(t, "top of many layers", n.versionOf("deep"), "59")

	foreign := must.Get(versioned("foreign").ConfigFile())
	foreign.OS, foreign.Architecture = "linux", "mips"
	whole := archiveOf("app:1", versioned("cut"))
	for want, archive := range map[string]io.Reader{
		"as a `docker save`":   strings.NewReader(""),
		"invalid tar header":   strings.NewReader(strings.Repeat("junk", 1000)),
		"unexpected EOF":       io.LimitReader(whole, int64(whole.Len()/2)),
		"no image with a name": ociArchive(t, "latest", versioned("unnamed")),
		"linux/":               archiveOf("app:1", must.Get(mutate.ConfigFile(versioned("foreign"), foreign))),
	} {
		if _, err := n.Images.Import(t.Context(), archive); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	n.stopAgent()
	n.startAgent()
	expect(t, "version after failed imports", n.versionOf("app:1"), "oci")
	expect(t, "imported", must.Get(n.Images.Get(t.Context(), "app:1")).Imported, true)
	expect(t, "imported, by digest", must.Get(n.Images.Get(t.Context(), must.Get(n.Images.Get(t.Context(), "app:1")).ID)).Imported, true)
}

func TestPullAndCleanUp(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	var downloads atomic.Int32
	store := quietRegistry()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/") {
			downloads.Add(1)
		}
		store.ServeHTTP(w, r)
	}))
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "http://")
	for _, image := range []string{"used", "unused"} {
		must.Do(remote.Write(must.Get(name.NewTag(host+"/"+image)), versioned(image)))
	}

	var pulls sync.WaitGroup
	for range 10 {
		pulls.Go(func() { must.Get(n.Images.Pull(t.Context(), host+"/used", nil)) })
	}
	pulls.Wait()
	expect(t, "downloads for ten pulls: the configuration, and the layer that the node lacks", downloads.Load(), 2)
	used, unused := must.Get(n.Images.Get(t.Context(), host+"/used")), must.Get(n.Images.Pull(t.Context(), host+"/unused", nil))

	cleanUp := func(after time.Time, enough bool) string {
		return strings.Join(must.Get(n.Images.RemoveUnused(t.Context(), map[string]bool{used.ID: true}, after, func() bool { return enough })), " ")
	}
	expect(t, "removed with room to spare", cleanUp(time.Now(), true), "")
	expect(t, "removed though recent", cleanUp(time.Now().Add(-time.Hour), false), "")
	expect(t, "removed", cleanUp(time.Now(), false), unused.ID)
	if _, err := os.Stat(unused.Layers[0]); err == nil {
		t.Error("the removed image's layer is still on the disk")
	}
	_, err := n.Images.Get(t.Context(), host+"/unused")
	expect(t, "the removed image is absent", errors.Is(err, images.ErrNotPresent), true)
	expect(t, "the image in use", n.versionOf(host+"/used"), "used")
	expect(t, "the imported image", n.output(n.launch("echo kept")), "kept\n")

	server.Close()
	_, err = n.Images.Pull(t.Context(), host+"/used", nil)
	expect(t, "a closed registry is unreachable", errors.Is(err, images.ErrUnreachable), true)
}

func TestPullTrustsConfiguredCA(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	server := httptest.NewUnstartedServer(quietRegistry())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	host := strings.TrimPrefix(server.URL, "https://")
	must.Do(remote.Write(must.Get(name.NewTag(host+"/app")), versioned("secure"), remote.WithTransport(server.Client().Transport)))
	if _, err := n.Images.Pull(t.Context(), host+"/app", nil); err == nil || !strings.Contains(err.Error(), "set ca") {
		t.Errorf("an unknown certificate gave %v", err)
	}

	n.stopAgent()
	n.config.Registries = images.Registries{host: {CA: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))}}
	n.startAgent()
	must.Get(n.Images.Pull(t.Context(), host+"/app", nil))
	expect(t, "version", n.versionOf(host+"/app"), "secure")
}
