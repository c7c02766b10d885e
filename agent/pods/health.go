package pods

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/agent/pods/lifecycle"
	"coracle/agent/probes"
	"coracle/proto"
)

func (w *worker) target(c *lifecycle.Container) probes.Target {
	id := c.Last().ID
	return probes.Target{IP: w.state.IP, Ports: c.Spec.Ports, Started: c.Last().StartedAt, Exec: func(ctx context.Context, command []string) (string, int, error) {
		output, code, err := w.runtime.RunCommand(ctx, id, command)
		if err != nil && ctx.Err() == nil {
			// A containerd that is down must not cost healthy containers their lives.
			err = fmt.Errorf("%w: %w", probes.ErrUnknown, err)
		}
		return string(output), int(code), err
	}}
}

func (w *worker) probe(c *lifecycle.Container, kind lifecycle.Action) job {
	run, target, pod := c.Last(), w.target(c), w.given.Pod
	target.CutOff = func() bool { return w.Fence.CutOff(pod) }
	name, probe, eager := "Liveness", c.Spec.LivenessProbe, false
	switch kind {
	case lifecycle.Startup:
		name, probe, eager = "Startup", c.Spec.StartupProbe, true
	case lifecycle.Readiness:
		name, probe, eager = "Readiness", c.Spec.ReadinessProbe, !run.Ready
	}
	decide := func(passed bool) {
		switch {
		case kind == lifecycle.Readiness:
			run.Ready = passed
		case passed:
			run.Proven = true
		default:
			why := fmt.Sprintf("Container %s failed %s, will be restarted", run.Name, kind)
			w.events = append(w.events, w.state.Condemn(c, why, probe.TerminationGracePeriodSeconds, time.Now())...)
		}
	}
	return func(ctx context.Context, _ func(func())) error {
		passing := false
		for result := range target.Watch(ctx, probe, eager) {
			if passing && result.Err == nil { // the common case wakes nobody
				continue
			}
			passing = result.Err == nil && result.Decisive
			w.post(ctx, func() {
				if errors.Is(result.Err, probes.ErrUnknown) {
					w.event(c, corev1.EventTypeWarning, "Unhealthy", fmt.Sprintf("%s probe %v", name, result.Err))
				} else if result.Err != nil {
					w.event(c, corev1.EventTypeWarning, "Unhealthy", fmt.Sprintf("%s probe failed: %v", name, result.Err))
				}
				if result.Decisive {
					decide(result.Err == nil)
				}
			})
		}
		return nil
	}
}

func (w *worker) awaitPorts(c *lifecycle.Container) job {
	run, target, netns := c.Last(), w.target(c), w.netns
	ports := expectedPorts(w.given.Pod, c.Spec, w.cluster.Services(w.given.Pod.Namespace))
	return func(ctx context.Context, record func(func())) error {
		if err := target.AwaitListeners(ctx, netns, ports); err != nil {
			w.log.Warn("cannot see a pod's ports", "uid", w.uid, "error", err)
		}
		record(func() { run.Ready = true })
		return nil
	}
}

// expectedPorts returns the TCP ports that the container declares, and the
// targets of the pod's Services that no container declares.
func expectedPorts(pod *corev1.Pod, container *corev1.Container, services []*proto.Service) (ports []int32) {
	declared := map[int32]bool{}
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for _, c := range list {
			for _, port := range c.Ports {
				if port.Protocol == corev1.ProtocolTCP {
					if declared[port.ContainerPort] = true; c.Name == container.Name {
						ports = append(ports, port.ContainerPort)
					}
				}
			}
		}
	}
	for _, service := range services {
		if len(service.Selector) == 0 || !labels.ValidatedSetSelector(service.Selector).Matches(labels.Set(pod.Labels)) {
			continue
		}
		for _, port := range service.Ports {
			if port.Protocol == string(corev1.ProtocolTCP) && port.TargetPort != 0 && !declared[port.TargetPort] {
				ports = append(ports, port.TargetPort)
			}
		}
	}
	return ports
}

func (w *worker) postStart(c *lifecycle.Container) job {
	run := c.Last()
	return w.hook(c, "PostStart", c.Spec.Lifecycle.PostStart, func(failed bool) {
		if run.Hooked = !failed; failed {
			w.events = append(w.events, w.state.Condemn(c, "FailedPostStartHook", nil, time.Now())...)
		}
	})
}

func (w *worker) preStop(c *lifecycle.Container) job {
	order := c.Last().Order
	return w.hook(c, "PreStop", c.Spec.Lifecycle.PreStop, func(bool) { order.Hooked = true })
}

func (w *worker) hook(c *lifecycle.Container, name string, handler *corev1.LifecycleHandler, over func(failed bool)) job {
	target := w.target(c)
	return func(ctx context.Context, record func(func())) error {
		err := target.Hook(ctx, handler)
		record(func() {
			if err != nil {
				w.event(c, corev1.EventTypeWarning, "Failed"+name+"Hook", fmt.Sprintf("%sHook failed: %s", name, strings.TrimSpace(err.Error())))
			}
			over(err != nil)
		})
		return nil
	}
}
