package scheduler

import (
	corev1 "k8s.io/api/core/v1"
	resourcehelpers "k8s.io/component-helpers/resource"
)

// Amounts are capped so that no sum overflows. A request is capped higher than a
// node's room, so that an absurd one still does not fit.
const (
	maxRoom    = 1 << 50
	maxRequest = maxRoom + 1
)

// resources holds CPU in thousandths and all else in whole units.
type resources struct {
	cpu, memory, pods int64
	others            map[corev1.ResourceName]int64
}

func resourcesOf(list corev1.ResourceList) resources { return capped(list, maxRoom) }

func requestsOf(pod *corev1.Pod) resources {
	var total corev1.ResourceList
	// Most pods have nothing to add up, and each pass weighs thousands.
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead) == 0 && spec.Resources == nil {
		total = spec.Containers[0].Resources.Requests
	} else {
		total = resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{})
	}
	requests := capped(total, maxRequest)
	requests.pods = 1
	return requests
}

func capped(list corev1.ResourceList, limit int64) resources {
	var r resources
	for name, quantity := range list {
		amount := limit
		if quantity.AsApproximateFloat64() < float64(limit) {
			amount = quantity.Value()
		}
		switch name {
		case corev1.ResourceCPU:
			if r.cpu = limit; amount < limit/1000 {
				r.cpu = quantity.MilliValue()
			}
		case corev1.ResourceMemory:
			r.memory = amount
		case corev1.ResourcePods:
			r.pods = amount
		default:
			r.addOther(name, amount)
		}
	}
	return r
}

func (r *resources) add(other resources, times int64) {
	r.cpu += other.cpu * times
	r.memory += other.memory * times
	r.pods += other.pods * times
	for name, amount := range other.others {
		r.addOther(name, amount*times)
	}
}

func (r *resources) addOther(name corev1.ResourceName, amount int64) {
	if r.others == nil {
		r.others = map[corev1.ResourceName]int64{}
	}
	r.others[name] += amount
}

func resourcesFit(p *candidate, n *node) (reasons []string) {
	short := func(wanted, used, room int64) bool { return wanted > 0 && used+wanted > room }
	if short(p.requests.pods, n.used.pods, n.room.pods) {
		reasons = append(reasons, "Too many pods")
	}
	if short(p.requests.cpu, n.used.cpu, n.room.cpu) {
		reasons = append(reasons, "Insufficient cpu")
	}
	if short(p.requests.memory, n.used.memory, n.room.memory) {
		reasons = append(reasons, "Insufficient memory")
	}
	for name, wanted := range p.requests.others {
		if short(wanted, n.used.others[name], n.room.others[name]) {
			reasons = append(reasons, "Insufficient "+string(name))
		}
	}
	return reasons
}
