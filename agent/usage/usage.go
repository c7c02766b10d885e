// Package usage measures the CPU and memory that the node and its containers
// use. The node is the root of the agent's cgroup namespace.
package usage

import (
	"fmt"
	"time"

	"coracle/agent/cgroups"
	"coracle/agent/runtime"
	"coracle/proto"
)

// Meter takes samples, for one caller at a time.
type Meter struct {
	runtime *runtime.Runtime
	taken   time.Time
	cpu     map[cgroups.Group]time.Duration
}

// NewMeter begins the first window.
func NewMeter(rt *runtime.Runtime) *Meter {
	m := &Meter{runtime: rt}
	_, _ = m.Sample() // the next sample reports any failure
	return m
}

// Sample returns the use since the previous sample. A container that started
// since then is measured over its life, once that is a second long.
func (m *Meter) Sample() (*proto.Usage, error) {
	now, since, before := time.Now(), m.taken, m.cpu
	m.taken, m.cpu = now, map[cgroups.Group]time.Duration{}
	measure := func(group cgroups.Group, from time.Time) (*proto.Consumption, error) {
		counters, err := group.Counters()
		if err != nil {
			return nil, err
		}
		m.cpu[group] = counters.CPU
		if _, seen := before[group]; seen {
			from = since
		}
		cores := float64(max(0, counters.CPU-before[group])) / float64(max(1, now.Sub(from)))
		return &proto.Consumption{CpuNanocores: int64(cores * 1e9), WorkingSetBytes: counters.WorkingSet}, nil
	}

	node, err := measure(cgroups.Node, since)
	if err != nil {
		return nil, fmt.Errorf("measure the node: %w", err)
	}
	usage := &proto.Usage{WindowMs: now.Sub(since).Milliseconds(), Node: node}
	for _, container := range m.runtime.Running() {
		// A container that cannot be measured has just ended.
		consumption, err := measure(container.Cgroup(), container.StartedAt)
		if err != nil || now.Sub(container.StartedAt).Abs() < time.Second {
			continue
		}
		usage.Containers = append(usage.Containers, &proto.ContainerUsage{
			Pod:       &proto.PodRef{Namespace: container.PodNamespace, Name: container.PodName, Uid: string(container.PodUID)},
			Container: container.Name, Consumption: consumption,
		})
	}
	return usage, nil
}
