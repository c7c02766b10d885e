package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/internal/namedports"
	"coracle/internal/sidecars"
)

func (e *exam) service(service *corev1.Service) (found []Finding) {
	if len(service.Spec.Selector) == 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	pods := e.selected(service.Namespace, service.Spec.Selector)
	if len(pods) == 0 {
		return e.selectsNothing(service)
	}
	serving := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !ready(pod) })
	if len(serving) == 0 {
		if found = because(service, "has no endpoints", each(e, pods)); len(found) == 0 {
			return note(service, "none of its pods is ready yet")
		}
		return found
	}
	for _, port := range service.Spec.Ports {
		found = append(found, e.targetPort(service, port, serving)...)
	}
	return about(service, found...)
}

func (e *exam) selectsNothing(service *corev1.Service) []Finding {
	selector := labels.Set(service.Spec.Selector)
	f := Finding{Reason: "NoEndpoints", Problem: "has no endpoints", Cause: "no pod matches its selector " + selector.String(), Fix: e.do("set selector", service, "KEY=VALUE")}
	var nearest Object
	var mended labels.Set
	least := 0
	for _, object := range e.Objects {
		if object.GetNamespace() != service.Namespace || e.workload(object) != object {
			continue
		}
		has := labels.Set(object.GetLabels())
		if template := templateOf(object); template != nil {
			has = template.Labels
		} else if pod, ok := object.(*corev1.Pod); !ok || !active(pod) {
			continue
		}
		if fit, distance := nearestSelector(selector, has); fit != nil && (nearest == nil || distance < least) {
			nearest, mended, least = object, fit, distance
		}
	}
	switch {
	case nearest == nil:
	case least > 0:
		f.Cause += fmt.Sprintf("; %s nearly does, with %s", nameOf(nearest), mended)
		f.Fix = e.do("set selector", service, mended.String())
	default:
		found := e.examine(nearest)
		if causes := because(service, f.Problem, found); len(causes) > 0 {
			return causes
		} else if kind := kindOf(nearest); len(found) > 0 || kind == "Job" || kind == "CronJob" {
			return note(service, nameOf(nearest)+" has no pod for it now")
		}
		f.Cause, f.Fix = nameOf(nearest)+" has no pods", e.edit(nearest)
		if kindOf(nearest) != "DaemonSet" {
			f.Cause, f.Fix = nameOf(nearest)+" is scaled to 0", e.do("scale", nearest, "--replicas=1")
		}
	}
	return about(service, f)
}

// nearestSelector bends a selector to fit the labels, and says how far. It returns nil if none of it comes close.
func nearestSelector(selector, has labels.Set) (fit labels.Set, distance int) {
	const far = 100
	fit = labels.Set{}
	for key, value := range selector {
		best, least := "", far
		for _, other := range slices.Sorted(maps.Keys(has)) {
			keys, values := slips(key, other, far), slips(value, has[other], far)
			if values == 0 {
				keys = min(keys, far/2) // app=web for run=web
			}
			if keys+values < least {
				best, least = other, keys+values
			}
		}
		if distance += least; best != "" {
			fit[best] = has[best]
		}
	}
	if len(fit) == 0 {
		return nil, 0
	}
	for key := range selector {
		if has.Has(key) {
			fit[key] = has[key]
		}
	}
	return fit, distance
}

// slips counts the typing errors between two words, or returns far if they are not alike.
func slips(a, b string, far int) int {
	distance := levenshtein.ComputeDistance(a, b)
	lowerA, lowerB := strings.ToLower(a), strings.ToLower(b)
	if distance <= min(2, len(a)-1) || distance == 0 || a != "" && b != "" && (strings.Contains(lowerA, lowerB) || strings.Contains(lowerB, lowerA)) {
		return min(distance, far/4)
	}
	return far
}

func (e *exam) targetPort(service *corev1.Service, port corev1.ServicePort, pods []*corev1.Pod) []Finding {
	pod, number := pods[0], port.TargetPort.IntVal
	if port.TargetPort.Type == intstr.String {
		for _, pod = range pods {
			if number = namedports.Of(pod)[namedports.Key(port.Protocol, port.TargetPort.StrVal)]; number != 0 {
				break
			}
		}
	}
	var declared []int32
	for _, c := range sidecars.AndMain(pod) {
		for _, p := range c.Ports {
			if p.Protocol == port.Protocol {
				declared = append(declared, p.ContainerPort)
			}
		}
	}
	var open, loopback []int32
	known := false
	// A headless Service's ports carry no traffic: its clients choose their own.
	if port.Protocol == corev1.ProtocolTCP && service.Spec.ClusterIP != corev1.ClusterIPNone {
		open, loopback, known = e.openPorts(pod)
	}
	workload := e.workload(pod)
	f := Finding{Reason: "WrongTargetPort", Problem: fmt.Sprintf("port %d leads nowhere", port.Port), Fix: e.edit(workload), root: fmt.Sprint(service.UID, port.Port)}
	switch {
	case number == 0:
		f.Cause = fmt.Sprintf("its targetPort is %q, but %s has no port of that name", port.TargetPort.StrVal, nameOf(workload))
	case !known && port.Protocol == corev1.ProtocolTCP && declared != nil && !slices.Contains(declared, number):
		return note(service, fmt.Sprintf("its targetPort is %d, but %s declares only %s", number, nameOf(workload), listed(declared)))
	case !known || slices.Contains(open, number):
		return nil
	case slices.Contains(loopback, number):
		f.Cause = fmt.Sprintf("%s listens on port %d only on loopback; it must listen on 0.0.0.0", nameOf(workload), number)
		return []Finding{f}
	case len(open) == 0:
		f.Cause = fmt.Sprintf("its targetPort is %d, but %s listens on no port", number, nameOf(workload))
		return []Finding{f}
	default:
		f.Cause = fmt.Sprintf("its targetPort is %d, but %s listens on %s", number, nameOf(workload), listed(open))
	}
	if right := likeliestPort(port.Port, open, declared); right != 0 {
		f.Fix = e.do("patch", service, "-p", encode(nest([]tree{{"port": port.Port, "targetPort": right}}, "spec", "ports")))
	}
	return []Finding{f}
}

// likeliestPort prefers, of the open ports, the Service's own and then a declared one.
func likeliestPort(own int32, open, declared []int32) int32 {
	if len(open) == 0 {
		open = declared
	}
	for _, port := range slices.Concat([]int32{own}, declared, open) {
		if slices.Contains(open, port) {
			return port
		}
	}
	return 0
}
