package runtime

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/containerd/containerd/api/services/tasks/v1"
	"github.com/moby/sys/signal"
	"github.com/opencontainers/runtime-spec/specs-go"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"coracle/agent/cgroups"
	"coracle/agent/containerspec"
	"coracle/agent/images"
)

// Start makes the pod's sandbox if it is missing, and starts a run or returns
// the one that exists. A process that cannot be executed is no error, but a run
// that has ended with StartError. After an error no run exists.
func (r *Runtime) Start(ctx context.Context, launch Launch) (Container, error) {
	defer r.lockPod(launch.Pod.UID)()
	for _, existing := range r.Containers(launch.Pod.UID) {
		if existing.Name == launch.Container.Name && existing.Attempt == launch.Attempt {
			return existing, nil
		}
	}
	record, err := newRecord(launch)
	if err != nil {
		return Container{}, &ConfigError{err}
	}
	select {
	case r.starting <- struct{}{}:
		defer func() { <-r.starting }()
	case <-ctx.Done():
		return Container{}, ctx.Err()
	}
	ctx, cancel := uninterrupted(ctx)
	defer cancel()

	err = r.launch(ctx, record, launch)
	if message, refused := refusedByOCIRuntime(err); refused {
		record.StartedAt = time.Now()
		record.Exit = &Exit{Code: 128, Reason: "StartError", Message: message, FinishedAt: record.StartedAt}
	} else if err != nil {
		r.shim.doubt()
		r.background(func() { r.sweep(record.ID) })
		return Container{}, err
	}
	r.track(*record)
	return record.Container, nil
}

func refusedByOCIRuntime(err error) (message string, refused bool) {
	failure, fromContainerd := status.FromError(err)
	return strings.TrimSuffix(failure.Message(), ": unknown"), fromContainerd && strings.Contains(failure.Message(), "OCI runtime")
}

func newID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

func newRecord(launch Launch) (*record, error) {
	pod, container := launch.Pod, launch.Container
	stopSignal, err := signal.ParseSignal(cmp.Or(launch.Image.Config.StopSignal, "SIGTERM"))
	if err != nil {
		return nil, fmt.Errorf("the image's stop signal: %w", err)
	}
	return &record{
		Version: recordVersion, StopSignal: stopSignal, TTY: container.TTY, Stdin: container.Stdin, StdinOnce: container.StdinOnce,
		Container: Container{
			ID: newID(), PodUID: pod.UID, PodNamespace: pod.Namespace, PodName: pod.Name, Name: container.Name, Attempt: launch.Attempt,
			Image: container.Image, ImageName: launch.Image.Name, ImageID: launch.Image.ID, Note: launch.Note,
			RestartPolicy: restartPolicy(pod, container),
		},
	}, nil
}

func restartPolicy(pod *corev1.Pod, container *corev1.Container) corev1.RestartPolicy {
	same := func(other corev1.Container) bool { return other.Name == container.Name }
	switch {
	case container.RestartPolicy != nil:
		return corev1.RestartPolicy(*container.RestartPolicy)
	case slices.ContainsFunc(pod.Spec.Containers, same):
		return pod.Spec.RestartPolicy
	case slices.ContainsFunc(pod.Spec.InitContainers, same) && pod.Spec.RestartPolicy != corev1.RestartPolicyNever:
		return corev1.RestartPolicyOnFailure
	}
	return corev1.RestartPolicyNever
}

func (r *Runtime) launch(ctx context.Context, record *record, launch Launch) error {
	ociRuntime, err := r.holdShim(ctx)
	if err != nil {
		return err
	}
	if err := r.ensureSandbox(launch.Sandbox); err != nil {
		return err
	}
	if err := r.mountRoot(record.ID, launch.Image); err != nil {
		return err
	}
	spec, err := r.buildSpec(ctx, record, launch, ociRuntime)
	if err != nil {
		return err
	}
	pipes, err := makePipes(r.runDir(record.ID), record.Stdin)
	if err != nil {
		return err
	}
	defer pipes.close()
	request := &tasks.CreateTaskRequest{ContainerID: record.ID, Terminal: record.TTY}
	request.Stdin, request.Stdout, request.Stderr = pipes.paths()
	// This label keeps the image's layers for as long as the container exists.
	labels := map[string]string{"containerd.io/gc.ref.snapshot." + images.Snapshotter: launch.Image.Snapshot}
	if _, err := r.createTask(ctx, request, spec, ociRuntime, labels); err != nil {
		return err
	}
	if err := cgroups.Pod(record.PodUID).Limit(containerspec.PodResources(launch.Pod)); err != nil {
		return fmt.Errorf("limit the pod's resources: %w", err)
	}
	if err := r.logOf(record.ID).Collect(ctx, r.runDir(record.ID)); err != nil {
		return err
	}
	record.StartedAt = time.Now()
	if err := r.saveStart(record); err != nil {
		return err
	}
	_, err = r.tasks.Start(ctx, &tasks.StartRequest{ContainerID: record.ID})
	if _, refused := refusedByOCIRuntime(err); refused {
		return err
	}
	if err != nil {
		// The process may be running, so the run stands, and its watcher finds out.
		r.log.Warn("a start went unanswered", "pod", record.PodName, "container", record.Name, "error", err)
		record.uncertain = true
	}
	return nil
}

func (r *Runtime) buildSpec(ctx context.Context, record *record, launch Launch, ociRuntime string) (*specs.Spec, error) {
	namespaces, shared, err := r.sharedParts(ctx, launch, ociRuntime)
	if err != nil {
		return nil, err
	}
	volumes, err := r.imageVolumes(record.ID, launch)
	if err != nil {
		return nil, err
	}
	spec, err := containerspec.Build(containerspec.Input{
		Host: r.host, Pod: launch.Pod, Container: launch.Container, Image: &launch.Image.Config,
		Root: r.rootDir(record.ID), Cgroup: record.Cgroup(), Namespaces: namespaces, Hostname: hostnameOf(launch.Sandbox),
		Command: launch.Command, Args: launch.Args, Env: launch.Env, Mounts: slices.Concat(shared, volumes, launch.Mounts),
	})
	if err != nil {
		return nil, &ConfigError{err}
	}
	return spec, nil
}

// Cgroup is where a live run's processes are.
func (c Container) Cgroup() cgroups.Group { return cgroups.Pod(c.PodUID).Child(c.ID) }
