package runtime

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"coracle/internal/must"
)

// noise does not compress, so its layer is too large to pass for a manifest.
func noise(seed byte) string {
	data := make([]byte, 5<<20)
	must.Get(rand.NewChaCha8([32]byte{seed}).Read(data))
	return string(data)
}

func TestLaterLayersReplaceAndRemoveFiles(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	server := httptest.NewServer(quietRegistry())
	defer server.Close()
	pulled := strings.TrimPrefix(server.URL, "http://") + "/layered"
	layered := func(large string) v1.Image {
		return busybox(v1.Config{},
			layer(map[string]string{"d/large": large, "d/gone": "", "d/changed": "old", "d/emptied/old": ""}),
			layer(map[string]string{"d/.wh.gone": "", "d/changed": "new", "d/emptied/.wh..wh..opq": "", "d/emptied/new": ""}))
	}
	must.Do(remote.Write(must.Get(name.NewTag(pulled)), layered(noise(1))))
	must.Get(n.Images.Pull(t.Context(), pulled, nil))
	must.Get(n.Images.Import(t.Context(), archiveOf("saved", layered(noise(2)))))
	must.Get(n.Images.Import(t.Context(), ociArchive(t, "oci:1", layered(noise(3)))))
	for i, image := range []string{pulled, "saved", "oci:1"} {
		got := n.output(launchOf(n.Runtime, n.config, image, "cd /d; echo * emptied/* $(cat changed) $(busybox sha256sum <large)"))
		expect(t, image, got, fmt.Sprintf("changed emptied large emptied/new new %x -\n", sha256.Sum256([]byte(noise(byte(i+1))))))
	}
}

func TestADamagedLayerIsRefusedAndPullsMayShareOne(t *testing.T) {
	t.Parallel()
	n := newNode(t, "")
	base, store := layer(map[string]string{"large": noise(1)}), quietRegistry()
	var damaged atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, must.Get(base.Digest()).String()) {
			store.ServeHTTP(w, r)
			return
		}
		data := must.Get(io.ReadAll(must.Get(base.Compressed())))
		if damaged.Load() {
			data[len(data)/2]++
		}
		_, _ = io.Copy(w, bytes.NewReader(data))
	}))
	defer server.Close()
	host, versions := strings.TrimPrefix(server.URL, "http://"), []string{"one", "two", "three"}
	for _, version := range versions {
		must.Do(remote.Write(must.Get(name.NewTag(host+"/"+version)), busybox(v1.Config{}, base, layer(map[string]string{"version": version}))))
	}
	damaged.Store(true)
	if _, err := n.Images.Pull(t.Context(), host+"/one", nil); err == nil || !strings.Contains(err.Error(), "arrived as") {
		t.Errorf("a damaged layer gave %v", err)
	}
	damaged.Store(false)
	var pulls sync.WaitGroup
	for _, version := range versions {
		pulls.Go(func() { must.Get(n.Images.Pull(t.Context(), host+"/"+version, nil)) })
	}
	pulls.Wait()
	for _, version := range versions {
		expect(t, "version", n.versionOf(host+"/"+version), version)
	}
}
