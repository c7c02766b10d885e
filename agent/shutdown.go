package agent

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/notice"
)

// The server gets this long to take the node's pods out of their Services, and then to store that they have stopped.
const drainPatience, releasePatience = 10 * time.Second, 5 * time.Second

// Drain tells the running agent that its machine is shutting down, and returns once
// its pods have stopped. The node takes pods again when the agent next starts.
func Drain(ctx context.Context, runDir string) error { return notice.Give(ctx, runDir) }

// shutDown stops the pods also when the server is away, as it is when a whole cluster is halted.
func (a *agent) shutDown(ctx context.Context) {
	a.log.Info("draining the node: the machine is shutting down")
	a.status.ShuttingDown()
	select {
	case <-a.started:
	default:
		a.stopStrays(ctx, corev1.DefaultTerminationGracePeriodSeconds*time.Second)
		return
	}
	ask := func(what string, patience time.Duration, await func(context.Context) error) {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		if err := await(ctx); err != nil {
			a.log.Warn("the server did not confirm that "+what, "cause", err)
		}
	}
	// The pods hear of their deletion only afterwards, so that they serve until their successors do.
	a.draining.Store(true)
	ask("the pods get no new connections", drainPatience, a.link.AwaitDrained)
	a.draining.Store(false)
	a.link.PodsChanged.Raise()
	a.pods.Halt(ctx)
	ask("the pods have stopped", releasePatience, a.link.AwaitReleased)
	a.log.Info("the node is drained")
}
