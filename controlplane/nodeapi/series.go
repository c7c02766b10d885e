package nodeapi

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/exposition"
	"coracle/proto"
)

type labels = exposition.Labels

func seconds(nanoseconds int64) float64 { return time.Duration(nanoseconds).Seconds() }

// describeAgent is /metrics.
func describeAgent(page exposition.Page, node *corev1.Node, s *proto.Snapshot) {
	containers := 0
	for _, pod := range s.GetPods() {
		containers += len(pod.GetContainers())
	}
	agent := s.GetAgent()
	page.Build(agent.GetVersion())
	page.With(labels{"node": node.Name}).Gauge("kubelet_node_name", "The node's name.", 1)
	page.Gauge("kubelet_running_pods", "Pods that have a live container.", float64(len(s.GetPods())))
	page.With(labels{"container_state": "running"}).Gauge("kubelet_running_containers", "Live containers.", float64(containers))
	page.Counter("process_cpu_seconds_total", "CPU time that the agent has used.", seconds(agent.GetCpuNanos()))
	page.Gauge("process_resident_memory_bytes", "The agent's resident memory.", float64(agent.GetResidentBytes()))
	page.Gauge("process_open_fds", "The agent's open files.", float64(agent.GetOpenFiles()))
	page.Gauge("process_start_time_seconds", "When the agent started, in Unix time.", float64(agent.GetStartedUnix()))
	page.Gauge("go_goroutines", "The agent's goroutines.", float64(agent.GetGoroutines()))
}

// describeResources is /metrics/resource. metrics-server takes its rates from the series' times.
func describeResources(page exposition.Page, _ *corev1.Node, s *proto.Snapshot) {
	page.Gauge("resource_scrape_error", "Always 0: a node that cannot be measured fails the scrape.", 0)
	page = page.At(time.Now())
	used := func(page exposition.Page, subject string, c *proto.Counters) {
		page.Counter(subject+"_cpu_usage_seconds_total", "CPU time that the "+subject+" has used.", seconds(c.GetCpu()))
		page.Gauge(subject+"_memory_working_set_bytes", "The "+subject+"'s memory, less the cache that is easy to drop.", float64(c.GetWorkingSet()))
		page.Gauge(subject+"_swap_usage_bytes", "The "+subject+"'s memory that is swapped out.", float64(c.GetSwap()))
	}
	used(page, "node", s.GetNode())
	for _, pod := range s.GetPods() {
		page := page.With(labels{"namespace": pod.GetNamespace(), "pod": pod.GetName()})
		used(page, "pod", pod.GetCounters())
		for _, container := range pod.GetContainers() {
			page := page.With(labels{"container": container.GetName()})
			used(page, "container", container.GetCounters())
			describeStart(page, container)
		}
	}
}

func describeStart(page exposition.Page, container *proto.ContainerSnapshot) {
	page.Gauge("container_start_time_seconds", "When the container started, in Unix time.", seconds(container.GetStartedUnixNanos()))
}
