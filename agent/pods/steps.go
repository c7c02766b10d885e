package pods

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/pods/lifecycle"
)

// jobFor takes from the state what a step needs, and returns the rest of its work.
func (w *worker) jobFor(step lifecycle.Step) job {
	c := w.state.Container(step.Container)
	switch step.Action {
	case lifecycle.Attach:
		return w.attach()
	case lifecycle.SyncVolumes:
		return w.syncVolumes()
	case lifecycle.WatchVolumes:
		return w.watchVolumes()
	case lifecycle.Pull:
		return w.pull(c)
	case lifecycle.Start:
		return w.start(c)
	case lifecycle.PostStart:
		return w.postStart(c)
	case lifecycle.Startup, lifecycle.Liveness, lifecycle.Readiness:
		return w.probe(c, step.Action)
	case lifecycle.AwaitPorts:
		return w.awaitPorts(c)
	case lifecycle.PreStop:
		return w.preStop(c)
	case lifecycle.Stop:
		return w.warnOnError(c, "FailedKillPod", func(ctx context.Context, _ func(func())) error {
			return w.runtime.Stop(ctx, step.Subject, max(time.Until(step.KillAt), 0))
		})
	case lifecycle.Prune:
		return w.prune(c)
	case lifecycle.Release:
		return w.warnOnError(nil, "FailedKillPod", w.release)
	case lifecycle.Remove:
		return w.warnOnError(nil, "FailedKillPod", w.remove)
	}
	panic("no job for the action " + step.Action)
}

func (w *worker) warnOnError(c *lifecycle.Container, reason string, work job) job {
	return func(ctx context.Context, record func(func())) error {
		err := work(ctx, record)
		if err != nil {
			record(func() { w.event(c, corev1.EventTypeWarning, reason, err.Error()) })
		}
		return err
	}
}
