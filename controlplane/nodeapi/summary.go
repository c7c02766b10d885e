package nodeapi

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
	metrics "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/view"
	"coracle/proto"
)

type summary = stats.Summary

// summarize is /stats/summary. The rates of CPU use are those of `kubectl top`.
func summarize(r *view.Reader, node *corev1.Node, s *proto.Snapshot, now metav1.Time) summary {
	disk := s.GetDisk()
	filesystem := &stats.FsStats{
		Time: now, CapacityBytes: new(disk.GetCapacity()), UsedBytes: new(disk.GetUsed()), AvailableBytes: new(disk.GetAvailable()),
		Inodes: new(disk.GetInodes()), InodesFree: new(disk.GetFreeInodes()), InodesUsed: new(disk.GetInodes() - disk.GetFreeInodes()),
	}
	made := summary{Pods: []stats.PodStats{}, Node: stats.NodeStats{
		NodeName: node.Name, StartTime: metav1.Unix(s.GetBootUnix(), 0), Fs: filesystem, Network: networkStats(s.GetInterfaces(), now),
		CPU: cpuStats(s.GetNode(), now), Memory: memoryStats(s.GetNode(), node.Status.Capacity.Memory().Value(), now),
	}}
	if used := view.Get[*metrics.NodeMetrics](r, "", node.Name); used != nil {
		made.Node.CPU.UsageNanoCores = new(nanocores(used.Usage))
	}
	for _, pod := range s.GetPods() {
		made.Pods = append(made.Pods, podStats(r, pod, now))
	}
	return made
}

func podStats(r *view.Reader, pod *proto.PodSnapshot, now metav1.Time) stats.PodStats {
	made := stats.PodStats{
		PodRef:  stats.PodReference{Namespace: pod.GetNamespace(), Name: pod.GetName(), UID: pod.GetUid()},
		Network: networkStats(pod.GetInterfaces(), now),
		CPU:     cpuStats(pod.GetCounters(), now), Memory: memoryStats(pod.GetCounters(), pod.GetCounters().GetMemoryLimit(), now),
	}
	if stored := view.Get[*corev1.Pod](r, pod.GetNamespace(), pod.GetName()); stored != nil && stored.Status.StartTime != nil {
		made.StartTime = *stored.Status.StartTime
	}
	rates, total := map[string]*uint64{}, uint64(0)
	if used := view.Get[*metrics.PodMetrics](r, pod.GetNamespace(), pod.GetName()); used != nil {
		for _, container := range used.Containers {
			rates[container.Name] = new(nanocores(container.Usage))
			total += *rates[container.Name]
		}
		made.CPU.UsageNanoCores = &total
	}
	for _, container := range pod.GetContainers() {
		c := container.GetCounters()
		cpu := cpuStats(c, now)
		cpu.UsageNanoCores = rates[container.GetName()]
		made.Containers = append(made.Containers, stats.ContainerStats{
			Name: container.GetName(), StartTime: metav1.NewTime(time.Unix(0, container.GetStartedUnixNanos())),
			CPU: cpu, Memory: memoryStats(c, c.GetMemoryLimit(), now),
		})
	}
	return made
}

func nanocores(used corev1.ResourceList) uint64 { return uint64(used.Cpu().ScaledValue(-9)) }

func cpuStats(c *proto.Counters, now metav1.Time) *stats.CPUStats {
	return &stats.CPUStats{Time: now, UsageCoreNanoSeconds: new(uint64(c.GetCpu()))}
}

func memoryStats(c *proto.Counters, limit int64, now metav1.Time) *stats.MemoryStats {
	made := &stats.MemoryStats{
		Time: now, UsageBytes: new(uint64(c.GetMemory())), WorkingSetBytes: new(uint64(c.GetWorkingSet())), RSSBytes: new(uint64(c.GetAnonymous())),
		PageFaults: new(uint64(c.GetFaults())), MajorPageFaults: new(uint64(c.GetMajorFaults())),
	}
	if limit > 0 {
		made.AvailableBytes = new(uint64(max(0, limit-c.GetWorkingSet())))
	}
	return made
}

// networkStats repeats eth0, or else the first interface, at the top.
func networkStats(interfaces []*proto.Interface, now metav1.Time) *stats.NetworkStats {
	if len(interfaces) == 0 {
		return nil
	}
	made := &stats.NetworkStats{Time: now}
	for _, link := range interfaces {
		in, out := link.GetReceived(), link.GetSent()
		made.Interfaces = append(made.Interfaces, stats.InterfaceStats{
			Name: link.GetName(), RxBytes: new(in.GetBytes()), RxErrors: new(in.GetErrors()), TxBytes: new(out.GetBytes()), TxErrors: new(out.GetErrors()),
		})
	}
	main := slices.IndexFunc(interfaces, func(link *proto.Interface) bool { return link.GetName() == "eth0" })
	made.InterfaceStats = made.Interfaces[max(0, main)]
	return made
}
