package nodeapi

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/exposition"
	"coracle/proto"
)

// describeContainers is /metrics/cadvisor. Queries tell the three levels apart by their labels:
// the node has the id "/", and a pod's own cgroup has no container and no image.
func describeContainers(page exposition.Page, node *corev1.Node, s *proto.Snapshot) {
	machine := page.With(labels{"boot_id": node.Status.NodeInfo.BootID, "machine_id": node.Status.NodeInfo.MachineID})
	machine.Gauge("machine_cpu_cores", "The node's logical cores.", node.Status.Capacity.Cpu().AsApproximateFloat64())
	machine.Gauge("machine_memory_bytes", "The node's memory.", node.Status.Capacity.Memory().AsApproximateFloat64())

	page = page.With(labels{"id": s.GetNode().GetCgroup(), "namespace": "", "pod": "", "container": "", "image": "", "name": ""})
	describeCgroup(page, s.GetNode())
	describeTraffic(page, s.GetInterfaces())
	describeDisk(page, s.GetDisk())
	for _, pod := range s.GetPods() {
		page := page.With(labels{"id": pod.GetCounters().GetCgroup(), "namespace": pod.GetNamespace(), "pod": pod.GetName()})
		describeCgroup(page, pod.GetCounters())
		// On Kubernetes the traffic is the pause container's, so queries ask for it with image!="".
		describeTraffic(page.With(labels{"image": "sandbox", "name": pod.GetUid()}), pod.GetInterfaces())
		for _, c := range pod.GetContainers() {
			page := page.With(labels{"id": c.GetCounters().GetCgroup(), "container": c.GetName(), "image": c.GetImage(), "name": c.GetId()})
			describeCgroup(page, c.GetCounters())
			describeStart(page, c)
		}
	}
}

func describeCgroup(page exposition.Page, c *proto.Counters) {
	page.Gauge("container_last_seen", "When the cgroup was measured, in Unix time.", float64(time.Now().Unix()))
	page.Gauge("container_threads", "Threads.", float64(c.GetThreads()))
	describeCPU(page, c)
	describeMemory(page, c)
	for _, device := range c.GetDevices() {
		page := page.With(labels{"device": device.GetName()})
		page.Counter("container_fs_reads_total", "Reads from the device.", float64(device.GetReads()))
		page.Counter("container_fs_writes_total", "Writes to the device.", float64(device.GetWrites()))
		page.Counter("container_fs_reads_bytes_total", "Bytes read from the device.", float64(device.GetReadBytes()))
		page.Counter("container_fs_writes_bytes_total", "Bytes written to the device.", float64(device.GetWrittenBytes()))
	}
}

func describeCPU(page exposition.Page, c *proto.Counters) {
	page.With(labels{"cpu": "total"}).Counter("container_cpu_usage_seconds_total", "CPU time used.", seconds(c.GetCpu()))
	page.Counter("container_cpu_user_seconds_total", "CPU time used in user mode.", seconds(c.GetCpuUser()))
	page.Counter("container_cpu_system_seconds_total", "CPU time used in the kernel.", seconds(c.GetCpuSystem()))
	page.Gauge("container_spec_cpu_shares", "The CPU request, at 1024 a core.", float64(c.GetCpuShares()))
	page.Gauge("container_spec_cpu_period", "The period of the CPU limit, in microseconds.", float64(c.GetCpuPeriodMicros()))
	if c.GetCpuQuotaMicros() == 0 {
		return
	}
	page.Gauge("container_spec_cpu_quota", "The CPU limit, in microseconds a period.", float64(c.GetCpuQuotaMicros()))
	page.Counter("container_cpu_cfs_periods_total", "Periods in which the cgroup ran.", float64(c.GetPeriods()))
	page.Counter("container_cpu_cfs_throttled_periods_total", "Periods in which it met its CPU limit.", float64(c.GetThrottledPeriods()))
	page.Counter("container_cpu_cfs_throttled_seconds_total", "Time that it waited at its CPU limit.", seconds(c.GetThrottled()))
}

func describeMemory(page exposition.Page, c *proto.Counters) {
	page.Gauge("container_memory_usage_bytes", "All memory, with the cache.", float64(c.GetMemory()))
	page.Gauge("container_memory_working_set_bytes", "Memory, less the cache that is easy to drop.", float64(c.GetWorkingSet()))
	page.Gauge("container_memory_rss", "Anonymous memory, in bytes.", float64(c.GetAnonymous()))
	page.Gauge("container_memory_cache", "Page cache, in bytes.", float64(c.GetCache()))
	page.Gauge("container_memory_mapped_file", "Mapped files, in bytes.", float64(c.GetMapped()))
	page.Gauge("container_memory_swap", "Memory that is swapped out, in bytes.", float64(c.GetSwap()))
	page.Gauge("container_spec_memory_limit_bytes", "The memory limit, or 0 for none.", float64(c.GetMemoryLimit()))
	page.Counter("container_oom_events_total", "Processes that were killed for want of memory.", float64(c.GetOomKills()))
	for kind, count := range map[string]int64{"pgfault": c.GetFaults(), "pgmajfault": c.GetMajorFaults()} {
		page.With(labels{"failure_type": kind, "scope": "container"}).Counter("container_memory_failures_total", "Page faults.", float64(count))
	}
}

func describeTraffic(page exposition.Page, interfaces []*proto.Interface) {
	for _, link := range interfaces {
		page := page.With(labels{"interface": link.GetName()})
		for direction, traffic := range map[string]*proto.Traffic{"receive": link.GetReceived(), "transmit": link.GetSent()} {
			prefix := "container_network_" + direction
			page.Counter(prefix+"_bytes_total", "Bytes.", float64(traffic.GetBytes()))
			page.Counter(prefix+"_packets_total", "Packets.", float64(traffic.GetPackets()))
			page.Counter(prefix+"_errors_total", "Errors.", float64(traffic.GetErrors()))
			page.Counter(prefix+"_packets_dropped_total", "Packets that were dropped.", float64(traffic.GetDropped()))
		}
	}
}

func describeDisk(page exposition.Page, disk *proto.Filesystem) {
	page = page.With(labels{"device": disk.GetDevice()})
	page.Gauge("container_fs_limit_bytes", "The size of the agent's disk.", float64(disk.GetCapacity()))
	page.Gauge("container_fs_usage_bytes", "What is used of the agent's disk.", float64(disk.GetUsed()))
	page.Gauge("container_fs_inodes_total", "The inodes of the agent's disk.", float64(disk.GetInodes()))
	page.Gauge("container_fs_inodes_free", "The free inodes of the agent's disk.", float64(disk.GetFreeInodes()))
}
