package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"syscall"

	"github.com/containerd/containerd/api/services/tasks/v1"

	"coracle/agent/cgroups"
	"coracle/agent/containerspec"
)

const (
	// All containers share one shim, which exits with its last task. The anchor
	// is a task that never runs and is never deleted, so no pod waits for a shim to start.
	anchorID        = "anchor"
	ociRuntimeLabel = "coracle/oci-runtime"
)

// shim remembers that the anchor exists, and with which OCI runtime it worked.
type shim struct {
	mu         sync.Mutex
	ociRuntime string
}

// doubt has the next start check the anchor.
func (s *shim) doubt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ociRuntime = ""
}

// holdShim makes sure of the anchor, and returns the OCI runtime to use.
func (r *Runtime) holdShim(ctx context.Context) (ociRuntime string, err error) {
	r.shim.mu.Lock()
	defer r.shim.mu.Unlock()
	if r.shim.ociRuntime == "" {
		r.shim.ociRuntime, err = r.anchor(ctx)
	}
	return r.shim.ociRuntime, err
}

func (r *Runtime) anchor(ctx context.Context) (ociRuntime string, err error) {
	candidates := []string{"crun", "runc"}
	if r.config.OCIRuntime != "" {
		candidates = []string{r.config.OCIRuntime}
	}
	if _, err := r.tasks.Get(ctx, &tasks.GetRequest{ContainerID: anchorID}); err == nil {
		anchor, err := r.client.ContainerService().Get(ctx, anchorID)
		if used := anchor.Labels[ociRuntimeLabel]; err == nil && slices.Contains(candidates, used) {
			return used, nil
		}
	}
	var failures error
	for _, candidate := range candidates {
		if _, err = exec.LookPath(candidate); err == nil {
			_, err = r.createHelper(ctx, anchorID, candidate)
		}
		if err == nil {
			r.log.Info("OCI runtime chosen", "name", candidate, "passed over", failures)
			return candidate, r.signal(ctx, anchorID, syscall.SIGKILL)
		}
		failures = errors.Join(failures, fmt.Errorf("%s: %w", candidate, err))
	}
	return "", fmt.Errorf("no OCI runtime can start a container here; install crun or runc: %w", failures)
}

// helperCgroup is outside any pod's, whose limits are for its own containers.
// The run folder's name tells apart the runtimes that share a machine.
func (r *Runtime) helperCgroup(id string) cgroups.Group {
	return cgroups.Pods.Child(id + "." + filepath.Base(r.config.RunDir))
}

// createHelper replaces the task id with a new one, not yet started, that reaps orphans.
func (r *Runtime) createHelper(ctx context.Context, id, ociRuntime string) (pid uint32, err error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	if err := r.dismantle(ctx, id); err != nil {
		return 0, err
	}
	if err := os.MkdirAll(r.rootDir(id), 0o755); err != nil {
		return 0, err
	}
	spec, err := containerspec.Helper(r.rootDir(id), r.helperCgroup(id), self, reapCommand)
	if err != nil {
		return 0, err
	}
	return r.createTask(ctx, &tasks.CreateTaskRequest{ContainerID: id}, spec, ociRuntime, nil)
}
