package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	containersapi "github.com/containerd/containerd/api/services/containers/v1"
	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/containerd/containerd/api/types/runc/options"
	"github.com/containerd/containerd/api/types/task"
	"github.com/containerd/typeurl/v2"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"coracle/agent/cgroups"
	"coracle/internal/retry"
)

// callTimeout bounds work that must not be abandoned halfway when its caller gives up.
const callTimeout = 2 * time.Minute

// silent is for retries whose first failures are to be expected.
var silent = slog.New(slog.DiscardHandler)

func uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
}

func isNotFound(err error) bool { return status.Code(err) == codes.NotFound }

func ignoreNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}

func (r *Runtime) containers() containersapi.ContainersClient {
	return containersapi.NewContainersClient(r.client.Conn().(grpc.ClientConnInterface))
}

func (r *Runtime) ociState() string { return filepath.Join(r.containerdState(), "oci") }

// createTask makes a container and its task, which then waits to be started.
func (r *Runtime) createTask(ctx context.Context, request *tasks.CreateTaskRequest, spec *specs.Spec, ociRuntime string, labels map[string]string) (pid uint32, err error) {
	spec.Annotations = map[string]string{"io.containerd.runc.v2.group": namespace}
	encodedSpec, specErr := typeurl.MarshalAnyToProto(spec)
	encodedOptions, err := typeurl.MarshalAnyToProto(&options.Options{BinaryName: ociRuntime, Root: r.ociState()})
	if err := errors.Join(specErr, err); err != nil {
		return 0, err
	}
	container := &containersapi.Container{
		ID: request.ContainerID, Spec: encodedSpec, Labels: map[string]string{ociRuntimeLabel: ociRuntime},
		Runtime: &containersapi.Container_Runtime{Name: "io.containerd.runc.v2", Options: encodedOptions},
	}
	maps.Copy(container.Labels, labels)
	if _, err := r.containers().Create(ctx, &containersapi.CreateContainerRequest{Container: container}); err != nil {
		return 0, err
	}
	created, err := r.tasks.Create(ctx, request)
	return created.GetPid(), err
}

// processOf returns the spec of a container's main process.
func (r *Runtime) processOf(ctx context.Context, id string) (*specs.Process, error) {
	stored, err := r.containers().Get(ctx, &containersapi.GetContainerRequest{ID: id})
	if err != nil {
		return nil, err
	}
	var spec struct{ Process *specs.Process }
	err = json.Unmarshal(stored.Container.Spec.Value, &spec)
	return spec.Process, err
}

// signal does nothing to a task that has ended.
func (r *Runtime) signal(ctx context.Context, id string, signal syscall.Signal) error {
	_, err := r.tasks.Kill(ctx, &tasks.KillRequest{ContainerID: id, Signal: uint32(signal)})
	if ignoreNotFound(err) == nil {
		return nil
	}
	// OCI runtimes differ in how they refuse a process that has just gone.
	if found, getErr := r.tasks.Get(ctx, &tasks.GetRequest{ContainerID: id}); isNotFound(getErr) || found.GetProcess().GetStatus() == task.Status_STOPPED {
		return nil
	}
	return err
}

// dismantle removes all of a container, in whatever state, but its record and log.
func (r *Runtime) dismantle(ctx context.Context, id string) error {
	if err := r.deleteTask(ctx, id); err != nil {
		return fmt.Errorf("delete task: %w", err)
	}
	// A creation that was cut short can leave a process. A run's goes with its pod's cgroup.
	if id == anchorID || strings.HasPrefix(id, initPrefix) {
		if err := removeCgroup(ctx, r.helperCgroup(id)); err != nil {
			return err
		}
	}
	if err := unmount(r.rootDir(id)); err != nil {
		return err
	}
	// A creation that is cut short leaves the OCI runtime's state and containerd's bundle, and a reboot the bundle's work folder.
	bundle := filepath.Join("io.containerd.runtime.v2.task", namespace, id)
	for _, dir := range []string{
		r.scratchDir(id), filepath.Join(r.ociState(), namespace, id),
		filepath.Join(r.containerdState(), bundle), filepath.Join(r.containerdRoot(), bundle), r.runDir(id),
	} {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	_, err := r.containers().Delete(ctx, &containersapi.DeleteContainerRequest{ID: id})
	return ignoreNotFound(err)
}

func (r *Runtime) deleteTask(ctx context.Context, id string) error {
	_, err := r.tasks.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	if ignoreNotFound(err) == nil {
		return nil
	}
	if err := r.signal(ctx, id, syscall.SIGKILL); err != nil {
		return err
	}
	if _, err := r.tasks.Wait(ctx, &tasks.WaitRequest{ContainerID: id}); err != nil {
		return ignoreNotFound(err)
	}
	_, err = r.tasks.Delete(ctx, &tasks.DeleteTaskRequest{ContainerID: id})
	return ignoreNotFound(err)
}

func removeCgroup(ctx context.Context, group cgroups.Group) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return retry.Until(ctx, silent, "remove a cgroup", group.Remove)
}

// unmount does nothing where nothing is mounted. It is lazy, so that a process
// that looks at every mount, as a node exporter does, cannot hold it up.
func unmount(path string) error {
	err := unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err == nil || errors.Is(err, unix.EINVAL) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return &fs.PathError{Op: "unmount", Path: path, Err: err}
}
