package runtime

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/log"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"

	"coracle/agent/images"
	"coracle/agent/resident"
)

const namespace = "coracle"

// containerd 1.6 to 2.x all read version 2, and ignore the plugins that they lack.
const containerdConfig = `version = 2
root = %q
state = %q
disabled_plugins = [
  "io.containerd.grpc.v1.cri", "io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime", "io.containerd.nri.v1.nri",
  "io.containerd.internal.v1.opt", "io.containerd.internal.v1.restart", "io.containerd.monitor.container.v1.restart",
  "io.containerd.internal.v1.tracing", "io.containerd.tracing.processor.v1.otlp",
  "io.containerd.monitor.v1.cgroups", "io.containerd.monitor.task.v1.cgroups",
  "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.blockfile", "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper", "io.containerd.snapshotter.v1.erofs", "io.containerd.snapshotter.v1.native",
  "io.containerd.snapshotter.v1.zfs",
]
[grpc]
address = %q
[debug]
level = "error"
# The collector wakes, needed or not, after its usual length divided by this: by default 20 times a second.
[plugins."io.containerd.gc.v1.scheduler"]
pause_threshold = 0.002
`

func (r *Runtime) containerdRoot() string  { return filepath.Join(r.config.DataDir, "containerd") }
func (r *Runtime) containerdState() string { return filepath.Join(r.config.RunDir, "containerd") }

// describeContainerd configures the daemon and its client, and starts neither.
func (r *Runtime) describeContainerd() error {
	if _, err := exec.LookPath("containerd"); err != nil {
		return fmt.Errorf("%w; install the package containerd", err)
	}
	// The client would log, in a format of its own, the errors that it also returns.
	if err := log.SetLevel("error"); err != nil {
		return err
	}
	state := r.containerdState()
	socket, configFile := filepath.Join(state, "containerd.sock"), filepath.Join(state, "config.toml")
	err := os.WriteFile(configFile, fmt.Appendf(nil, containerdConfig, r.containerdRoot(), state, socket), 0o600)
	if err != nil {
		return err
	}
	// Calls wait out a restart of containerd, and notice soon that it is back.
	redial := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 1.2, MaxDelay: 250 * time.Millisecond},
		MinConnectTimeout: 10 * time.Second,
	}
	r.client, err = containerd.New(socket, containerd.WithDefaultNamespace(namespace), containerd.WithDialOpts([]grpc.DialOption{
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithConnectParams(redial), grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
	}))
	if err != nil {
		return err
	}
	r.tasks = paced(r.client.TaskService())
	if r.Images, err = images.NewStore(r.client, r.containerdRoot(), r.config.Registries); err != nil {
		return err
	}
	r.containerd = &resident.Process{
		Program: "containerd", Args: []string{"containerd", "--config", configFile}, Output: filepath.Join(state, "containerd.log"),
		// Its live heap is a few MiB, so collecting it sooner costs little.
		Env: []string{"GOGC=30"},
		Ready: func(ctx context.Context) error {
			_, err := r.client.Version(ctx)
			return err
		},
	}
	return nil
}
