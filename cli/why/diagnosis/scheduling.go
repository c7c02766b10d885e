package diagnosis

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/internal/nodeready"
	"coracle/internal/podcondition"
)

var (
	absentClaim = regexp.MustCompile(`persistentvolumeclaim "([^"]+)" not found`)
	shortage    = regexp.MustCompile(`Insufficient (cpu|memory)\b`)
)

func (e *exam) unscheduled(pod *corev1.Pod) []Finding {
	workload, verdict := e.workload(pod), podcondition.Of(pod, corev1.PodScheduled)
	counts, _, _ := strings.Cut(verdict.Message, " preemption:")
	f := Finding{Reason: "Unschedulable", Problem: "cannot be scheduled", Cause: strings.TrimSuffix(counts, ".")}
	if match := absentClaim.FindStringSubmatch(counts); match != nil {
		return []Finding{e.missingClaim(pod.Namespace, match[1])}
	}
	var found []Finding
	for _, claim := range e.claimsOf(pod) {
		if node := volumeNode(claim); e.down(node) {
			f = e.waitsForNode(pod, node)
			f.Details = []string{fmt.Sprintf("the data of claim %s is there", claim.Name)}
			return []Finding{f}
		}
		for _, cause := range faults(e.examine(claim)) {
			cause.Problem = "waits for claim " + claim.Name
			found = append(found, cause)
		}
	}
	switch {
	case found != nil:
		return found
	case len(pod.Spec.SchedulingGates) > 0:
		f.Cause, f.Fix = "scheduling gate "+pod.Spec.SchedulingGates[0].Name+" holds it", e.merge(pod, nil, "spec", "schedulingGates")
	case verdict.Message == "" && cmp.Or(pod.Spec.SchedulerName, corev1.DefaultSchedulerName) != corev1.DefaultSchedulerName:
		f.Cause, f.Fix = "scheduler "+pod.Spec.SchedulerName+" has not placed it", e.changeSpec(workload, tree{"schedulerName": nil})
		f.passing = e.since(pod.CreationTimestamp) < moment
	case verdict.Message == "" || pod.Status.NominatedNodeName != "":
		return []Finding{{Problem: "still starting", passing: true}}
	default:
		f.Details, f.Fix = e.makeRoom(pod, counts)
		f.root = pod.Namespace + f.Cause + strings.Join(f.Details, "")
	}
	return []Finding{f}
}

// makeRoom takes the reasons in the reverse of the scheduler's order, so that it starts with the nodes that came nearest.
func (e *exam) makeRoom(pod *corev1.Pod, counts string) (details []string, fix string) {
	workload := e.workload(pod)
	if strings.Contains(counts, "anti-affinity") || strings.Contains(counts, "free ports") || strings.Contains(counts, "Too many pods") {
		placed := slices.DeleteFunc(e.podsOf(workload), func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })
		if kind := kindOf(workload); len(placed) > 0 && (kind == "Deployment" || kind == "StatefulSet") && !strings.Contains(counts, "taint") {
			return nil, e.do("scale", workload, fmt.Sprint("--replicas=", len(placed)))
		}
	}
	if match := shortage.FindStringSubmatch(counts); match != nil {
		return e.askForLess(pod, corev1.ResourceName(match[1]))
	}
	nodes := all[*corev1.Node](e, "")
	selector := labels.Set(pod.Spec.NodeSelector)
	suited := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !selector.AsSelector().Matches(labels.Set(node.Labels)) })
	if len(suited) == 0 && len(selector) > 0 && strings.Contains(counts, "affinity/selector") {
		details = []string{"its nodeSelector asks for " + selector.String()}
		i := slices.IndexFunc(nodes, func(node *corev1.Node) bool {
			return nodeready.Is(node) && len(node.Spec.Taints) == 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(selector)), func(key string) bool {
				return node.Labels[key] != "" && node.Labels[key] != selector[key]
			})
		})
		if i < 0 {
			return details, e.changeSpec(workload, tree{"nodeSelector": nil})
		}
		return details, e.do("label", nodes[i], strings.Split(selector.String(), ",")...)
	}
	for _, node := range suited {
		if node.Spec.Unschedulable && nodeready.Is(node) {
			return []string{"node " + node.Name + " is cordoned"}, e.kubectl("", "uncordon", node.Name)
		}
	}
	for _, node := range suited {
		if !nodeready.Is(node) {
			return []string{"node " + node.Name + " is down"}, restart(node.Name)
		}
		for _, taint := range node.Spec.Taints {
			if strings.Contains(counts, "{"+taint.Key+": ") {
				return nil, e.kubectl("", "taint", "node", node.Name, taint.Key+"-")
			}
		}
	}
	return nil, e.edit(workload)
}

// askForLess lowers the largest request to a half, and to no more than a quarter of the largest node.
func (e *exam) askForLess(pod *corev1.Pod, name corev1.ResourceName) (details []string, fix string) {
	request := func(c corev1.Container) *resource.Quantity {
		return c.Resources.Requests.Name(name, resource.DecimalSI)
	}
	greedy := slices.MaxFunc(slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers), func(a, b corev1.Container) int { return request(a).Cmp(*request(b)) })
	detail, less := fmt.Sprintf("container %s requests %s of %s", greedy.Name, request(greedy), name), request(greedy).AsApproximateFloat64()/2
	var largest resource.Quantity
	for _, node := range all[*corev1.Node](e, "") {
		if has := node.Status.Allocatable[name]; has.Cmp(largest) > 0 {
			largest = has
		}
	}
	amount := func(value float64) string { return fmt.Sprintf("%.0fm", value*1000) }
	if name == corev1.ResourceMemory {
		amount = func(value float64) string { return fmt.Sprintf("%.0fMi", value/(1<<20)) }
	}
	if whole := largest.AsApproximateFloat64(); whole > 0 {
		detail, less = detail+"; the largest node has "+amount(whole)+" in all", min(less, whole/4)
	}
	return []string{detail}, e.change(e.workload(pod), "set resources", "-c", greedy.Name, fmt.Sprintf("--requests=%s=%s", name, amount(less)))
}
