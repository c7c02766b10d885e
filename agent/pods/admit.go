package pods

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"

	"coracle/agent/assignment"
	"coracle/agent/network"
	"coracle/agent/pods/lifecycle"
)

// demand is what a pod takes up on its node.
type demand struct {
	requests corev1.ResourceList
	ports    []network.HostPort
}

func demandOf(pod *corev1.Pod) demand {
	d := demand{requests: podresource.PodRequests(pod, podresource.PodResourcesOptions{})}
	d.requests[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				d.ports = append(d.ports, network.HostPort{
					Protocol: string(port.Protocol), HostIP: port.HostIP, HostPort: port.HostPort, ContainerPort: port.ContainerPort,
				})
			}
		}
	}
	return d
}

// admit refuses a pod that does not fit beside the others, as one that names
// its node may not. Resources that the agent does not count are the scheduler's affair.
func admit(pod demand, others []demand, allocatable corev1.ResourceList) *lifecycle.Failure {
	for _, name := range slices.Sorted(maps.Keys(pod.requests)) {
		if _, counted := allocatable[name]; !counted {
			continue
		}
		var used int64
		for _, other := range others {
			used += amount(other.requests, name)
		}
		if requested, capacity := amount(pod.requests, name), amount(allocatable, name); requested > 0 && requested > capacity-used {
			return rejection("OutOf"+string(name),
				fmt.Sprintf("Node didn't have enough resource: %s, requested: %d, used: %d, capacity: %d", name, requested, used, capacity))
		}
	}
	for _, port := range pod.ports {
		for _, other := range others {
			if slices.ContainsFunc(other.ports, func(taken network.HostPort) bool { return clash(port, taken) }) {
				return rejection("NodePorts", "Predicate NodePorts failed: node(s) didn't have free ports for the requested pod ports")
			}
		}
	}
	return nil
}

const rejectedPrefix = "Pod was rejected: "

func rejection(reason, message string) *lifecycle.Failure {
	return &lifecycle.Failure{Reason: reason, Message: rejectedPrefix + message, Rejected: true}
}

func amount(list corev1.ResourceList, name corev1.ResourceName) int64 {
	quantity := list[name]
	if name == corev1.ResourceCPU {
		return quantity.MilliValue()
	}
	return quantity.Value()
}

func clash(a, b network.HostPort) bool {
	anywhere := func(p network.HostPort) bool { return p.HostIP == "" || p.HostIP == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || anywhere(a) || anywhere(b))
}

// knows reports whether the pod is past admission.
func (m *Manager) knows(pod *corev1.Pod) bool {
	_, found := m.found[pod.UID]
	return found || pod.Status.StartTime != nil || pod.DeletionTimestamp != nil || lifecycle.Terminal(pod.Status.Phase)
}

// newcomers returns the assigned pods that have no worker, in the order of their claim to a place.
func (m *Manager) newcomers() []assignment.Assignment {
	var known, fresh []assignment.Assignment
	for uid, given := range m.assigned {
		switch {
		case m.workers[uid] != nil:
		case m.knows(given.Pod):
			known = append(known, given)
		default:
			fresh = append(fresh, given)
		}
	}
	slices.SortFunc(fresh, func(a, b assignment.Assignment) int {
		return cmp.Or(a.Pod.CreationTimestamp.Compare(b.Pod.CreationTimestamp.Time), cmp.Compare(a.Pod.Name, b.Pod.Name))
	})
	return append(known, fresh...)
}

// tenants leaves out the pods that are on their way out: failing a newcomer
// for good is worse than a moment's crowding.
func (m *Manager) tenants() (demands []demand) {
	for uid, w := range m.workers {
		pod := m.assigned[uid].Pod
		if pod != nil && pod.DeletionTimestamp == nil && !lifecycle.Terminal(pod.Status.Phase) && !w.finished.Load() {
			demands = append(demands, w.demand)
		}
	}
	return demands
}
