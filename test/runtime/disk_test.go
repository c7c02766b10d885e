package runtime

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sys/unix"

	"coracle/agent/images"
	"coracle/internal/must"
)

// smallNode has a disk with the given mount options, and an image that it pulled.
func smallNode(t *testing.T, options string) (n *node, pulled string) {
	config := configOf("small" + fmt.Sprint(rand.Uint32()))
	must.Do(os.Mkdir(config.DataDir, 0o700))
	must.Do(unix.Mount("disk", config.DataDir, "tmpfs", 0, options))
	n = newNodeWith(t, config)
	server := httptest.NewServer(quietRegistry())
	defer server.Close()
	pulled = strings.TrimPrefix(server.URL, "http://") + "/app"
	must.Do(remote.Write(must.Get(name.NewTag(pulled)), versioned("pulled")))
	must.Get(n.Images.Pull(t.Context(), pulled, nil))
	return n, pulled
}

func (n *node) disk() (disk unix.Statfs_t) {
	must.Do(unix.Statfs(n.config.DataDir, &disk))
	return disk
}

func (n *node) expectRemoved(t *testing.T, image string) {
	t.Helper()
	if _, err := n.Images.Get(t.Context(), image); !errors.Is(err, images.ErrNotPresent) {
		t.Errorf("looking for the unused image gave %v", err)
	}
}

func TestAFullDiskTakesWhatEndedContainersLeft(t *testing.T) {
	t.Parallel()
	n, pulled := smallNode(t, "size=64m")
	const megabytes = "yes $(seq -s '' 300) | head -c 4000000; "
	old := must.Get(n.Start(t.Context(), launchOf(n.Runtime, n.config, pulled, "echo brief")))
	n.exitOf(old)
	first := n.start(megabytes)
	n.exitOf(first)
	second := n.start(megabytes)
	n.exitOf(second)
	live := n.start(megabytes + "touch /shared/printed; " + awaitFlag("never"))
	n.awaitFlag("printed")
	eventually(t, "the whole log", func() bool { return len(n.logOf(live)) == 4000000 })

	disk := n.disk()
	must.Do(os.WriteFile(n.config.DataDir+"/ballast", make([]byte, int64(disk.Bavail)*disk.Bsize-1<<20), 0o600))
	eventually(t, "the oldest large log to go", func() bool {
		n.FreeDisk(t.Context(), time.Now().Add(time.Hour))
		return strings.Contains(n.logOf(first), "this log was removed")
	})
	n.expectRemoved(t, pulled)
	expect(t, "the small log", n.logOf(old), "brief\n")
	expect(t, "the newer log's size", len(n.logOf(second)), 4000000)
	expect(t, "the live log's size", len(n.logOf(live)), 4000000)
}

func TestADiskOutOfInodesIsFull(t *testing.T) {
	t.Parallel()
	n, pulled := smallNode(t, "size=64m,nr_inodes=4000")
	for i := range n.disk().Ffree - 100 {
		must.Do(os.WriteFile(fmt.Sprint(n.config.DataDir, "/ballast", i), nil, 0o600))
	}
	n.FreeDisk(t.Context(), time.Now().Add(time.Hour))
	n.expectRemoved(t, pulled)
}
