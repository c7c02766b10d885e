// Package runtime runs containers on the agent's own containerd. It decides
// nothing about pods. Every call is safe to repeat, and calls for different
// pods may run at once. Containers outlive the agent, and Open adopts them.
package runtime

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/images"
)

// Runtime is the node's containers and images.
type Runtime struct {
	Images *images.Store
}

// RunHelper must come first in main, and in the TestMain of a test that calls
// Open. It never returns in a helper process that the runtime started.
func RunHelper() {}

// Open starts or adopts containerd, and the containers that exist.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Runtime, error) {
	return nil, errors.ErrUnsupported
}

// Run supervises containerd and frees disk space. It leaves containers running.
func (r *Runtime) Run(ctx context.Context) error { return errors.ErrUnsupported }

// Version is for a node's containerRuntimeVersion.
func (r *Runtime) Version() string { return "" }

// OnExit sets the function that hears of each exit, once Containers shows it.
// It must not block. Earlier exits are seen only through Containers.
func (r *Runtime) OnExit(notify func(Container)) {}

// Pods lists the pods of which anything exists.
func (r *Runtime) Pods() []types.UID { return nil }

// Containers lists a pod's runs, live and ended, by name and then attempt. It does no I/O.
func (r *Runtime) Containers(pod types.UID) []Container { return nil }

// Start makes the pod's sandbox if it is missing, and starts a run or returns
// the one that exists. A process that cannot be executed is no error, but a run
// that has ended with StartError. After an error no run exists.
func (r *Runtime) Start(ctx context.Context, launch Launch) (Container, error) {
	return Container{}, errors.ErrUnsupported
}

// Stop sends the stop signal, kills after grace, and returns once Containers
// shows the exit. A second call may shorten the wait.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) error {
	return errors.ErrUnsupported
}

// Remove kills a run and deletes it with its log.
func (r *Runtime) Remove(ctx context.Context, id string) error { return errors.ErrUnsupported }

// StopPod kills a pod's containers and frees its sandbox. Runs and logs stay.
func (r *Runtime) StopPod(ctx context.Context, pod types.UID) error { return errors.ErrUnsupported }

// RemovePod leaves nothing of a pod.
func (r *Runtime) RemovePod(ctx context.Context, pod types.UID) error { return errors.ErrUnsupported }

// RunCommand runs a probe's or hook's command in a container, and returns the
// first 10 KiB of its output. When ctx ends it kills the command and returns ctx's error.
func (r *Runtime) RunCommand(ctx context.Context, id string, command []string) (output []byte, exitCode int32, err error) {
	return nil, 0, errors.ErrUnsupported
}

// LogTail returns the end of a run's log, within both limits.
func (r *Runtime) LogTail(ctx context.Context, id string, lines, bytes int) (string, error) {
	return "", errors.ErrUnsupported
}
