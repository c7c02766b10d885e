package runtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

var errClosed = errors.New("the agent is stopping")

func (r *Runtime) await(ctx context.Context, event <-chan struct{}) error {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-r.life.Done():
		return errClosed
	}
}

// isLive is false for nil.
func (run *run) isLive() bool {
	if run == nil {
		return false
	}
	select {
	case <-run.exited:
		return false
	default:
		return true
	}
}

// Stop sends the stop signal, kills after grace, and returns once Containers
// shows the exit. A second call may shorten the wait.
func (r *Runtime) Stop(ctx context.Context, id string, grace time.Duration) error {
	run := r.find(id)
	if !run.isLive() {
		return nil
	}
	// To many programs, a second signal means "stop at once".
	if grace > 0 && !run.signalled.Swap(true) {
		if err := r.askToStop(ctx, run); err != nil {
			run.signalled.Store(false)
			return fmt.Errorf("stop container %s: %w", run.Name, err)
		}
	}
	patience, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	if r.await(patience, run.exited) == nil {
		return nil
	}
	if err := r.signal(ctx, id, syscall.SIGKILL); err != nil {
		return fmt.Errorf("kill container %s: %w", run.Name, err)
	}
	return r.await(ctx, run.exited)
}

// kill returns once only a run's record and log are left.
func (r *Runtime) kill(ctx context.Context, id string) error {
	run := r.find(id)
	if run == nil {
		return nil
	}
	if err := r.Stop(ctx, id, 0); err != nil {
		return err
	}
	return r.await(ctx, run.finished)
}

// Remove kills a run and deletes it with its log.
func (r *Runtime) Remove(ctx context.Context, id string) error {
	if r.find(id) == nil {
		return nil
	}
	if err := r.kill(ctx, id); err != nil {
		return err
	}
	if err := os.RemoveAll(r.dataDir(id)); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.runs, id)
	return nil
}

// StopPod kills a pod's containers and frees its sandbox. Runs and logs stay.
func (r *Runtime) StopPod(ctx context.Context, pod types.UID) error {
	return r.endPod(ctx, pod, r.kill)
}

// RemovePod leaves nothing of a pod.
func (r *Runtime) RemovePod(ctx context.Context, pod types.UID) error {
	return r.endPod(ctx, pod, r.Remove)
}

func (r *Runtime) endPod(ctx context.Context, pod types.UID, end func(context.Context, string) error) error {
	if pod == "" {
		return errors.New("a pod needs a UID")
	}
	defer r.lockPod(pod)()
	for _, container := range r.Containers(pod) {
		if err := end(ctx, container.ID); err != nil {
			return err
		}
	}
	return r.removeSandbox(ctx, pod)
}
