package agent

import (
	"context"
	"errors"
	"sync"
	"time"

	"coracle/internal/enrol"
)

// stayConnected runs the link. A node that the server has dismissed stops its pods, which the
// cluster is starting elsewhere, and then waits: its agent would gain nothing by a restart.
func (a *agent) stayConnected(ctx context.Context) error {
	err := a.link.Run(ctx, a.serveSession)
	if !errors.Is(err, enrol.ErrDismissed) {
		return err
	}
	a.log.Error("stopping the node's pods", "cause", err)
	select {
	case <-a.started:
	default:
		a.stopStrays(ctx, 0)
	}
	select {
	case <-a.started:
		a.pods.Assign(nil)
	case <-ctx.Done():
	}
	return nil
}

// stopStrays stops the containers of an agent that has never been told what they are.
func (a *agent) stopStrays(ctx context.Context, grace time.Duration) {
	var stopping sync.WaitGroup
	for _, container := range a.runtime.Running() {
		stopping.Go(func() {
			if err := a.runtime.Stop(ctx, container.ID, grace); err != nil {
				a.log.Warn("container not stopped", "cause", err)
			}
		})
	}
	stopping.Wait()
}
