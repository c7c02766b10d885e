package containerspec

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
)

const (
	cpuPeriod = 100_000 // microseconds
	// The kernel's bounds.
	minShares, maxShares = 2, 262_144
	minQuota, maxQuota   = 1000, 1<<44 - 1
)

func setResources(resources *specs.LinuxResources, in Input) {
	own := limits(in.Container.Resources.Requests, in.Container.Resources.Limits)
	resources.CPU, resources.Memory = own.CPU, own.Memory
	if own.Memory != nil && in.Host.LimitsSwap {
		// This counts memory and swap together, so it allows no swap.
		own.Memory.Swap = own.Memory.Limit
	}
	if in.Host.CgroupV2 {
		// A container that lost one of its processes is seldom of any use.
		resources.Unified = map[string]string{"memory.oom.group": "1"}
	}
}

// PodResources is for the cgroup that holds a pod's containers. A resource is
// limited there if every one of them limits it.
func PodResources(pod *corev1.Pod) *specs.LinuxResources {
	total := resource.PodLimits(pod, resource.PodResourcesOptions{})
	for name := range total {
		unlimited := func(c corev1.Container) bool { return new(c.Resources.Limits[name]).IsZero() }
		if slices.ContainsFunc(pod.Spec.Containers, unlimited) || slices.ContainsFunc(pod.Spec.InitContainers, unlimited) {
			delete(total, name)
		}
	}
	return limits(resource.PodRequests(pod, resource.PodResourcesOptions{}), total)
}

// With a request of 250m and a limit of 500m: 256 shares, and 50 ms of every 100.
func limits(requests, limits corev1.ResourceList) *specs.LinuxResources {
	shares := min(max(int64(requests.Cpu().AsApproximateFloat64()*1024), minShares), maxShares)
	resources := &specs.LinuxResources{CPU: &specs.LinuxCPU{Shares: new(uint64(shares))}}
	if milli := limits.Cpu().MilliValue(); milli > 0 {
		resources.CPU.Period = new(uint64(cpuPeriod))
		resources.CPU.Quota = new(min(max(min(milli, maxQuota)*cpuPeriod/1000, minQuota), maxQuota))
	}
	if bytes := limits.Memory().Value(); bytes > 0 {
		resources.Memory = &specs.LinuxMemory{Limit: &bytes}
	}
	return resources
}

// oomScore has the kernel kill BestEffort pods first and Guaranteed ones last.
// A Burstable container that requests a quarter of the memory scores 750.
func oomScore(in Input) int {
	score := -997
	if in.Pod.Status.QOSClass != corev1.PodQOSGuaranteed && in.Pod.Spec.PriorityClassName != "system-node-critical" {
		share := in.Container.Resources.Requests.Memory().AsApproximateFloat64() / float64(in.Host.MemoryBytes)
		score = min(max(1000-int(1000*min(share, 1)), 3), 999)
		if in.Pod.Status.QOSClass == corev1.PodQOSBestEffort {
			score = 1000
		}
	}
	return max(score, in.Host.LowestOOMScore)
}
