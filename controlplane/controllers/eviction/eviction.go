// Package eviction deletes the pods that do not tolerate their node's NoExecute
// taints, or no longer do. While more than half the nodes are silent, the fault is
// likelier the server's than theirs, and only the out-of-service taint evicts.
package eviction

import (
	"fmt"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"coracle/controlplane/controllers/disrupt"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// shortestLife paces a workload whose replacements are evicted as soon as they arrive.
const shortestLife = 2 * time.Second

// Controllers evict pods, and keep the time since which that is safe.
func Controllers() []plan.Controller {
	return []plan.Controller{plan.For("taint-eviction-controller", planNode), {Name: "majority-controller", Plan: planMajority}}
}

func planNode(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	if !slices.ContainsFunc(node.Spec.Taints, evicts) {
		return p
	}
	if slices.ContainsFunc(node.Spec.Taints, undated) {
		p.Do(plan.Update, dated(node, pass.Now))
		return p
	}
	taints := actingTaints(pass, node)
	var removals []disrupt.Removal
	for _, pod := range pass.View.PodsOn(node.Name) {
		end, limited := endOfToleration(pod, taints)
		end = latest(end, pod.CreationTimestamp.Add(shortestLife))
		switch {
		case !limited || !podstate.Active(pod):
		case pass.Now.Before(end):
			p.RecheckAt(end)
		default:
			removals = append(removals, disrupt.Removal{
				Pod: pod, Reason: "DeletionByTaintManager", Message: "Taint manager: deleting due to NoExecute taint",
				Event: plan.Normal(pod, "TaintManagerEviction", fmt.Sprintf("Marking for deletion Pod %s/%s", pod.Namespace, pod.Name)),
			})
		}
	}
	p.Add(disrupt.Writes(pass.Now, removals...)...)
	return p
}

func evicts(taint corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }

func undated(taint corev1.Taint) bool { return evicts(taint) && taint.TimeAdded == nil }

// dated stamps the taints that kubectl added, so that a restart keeps their timers.
func dated(node *corev1.Node, now time.Time) *corev1.Node {
	node = node.DeepCopy()
	for i, taint := range node.Spec.Taints {
		if undated(taint) {
			node.Spec.Taints[i].TimeAdded = &metav1.Time{Time: now}
		}
	}
	return node
}

// actingTaint is a taint with the time from which its tolerations run.
type actingTaint struct {
	corev1.Taint
	since time.Time
}

func actingTaints(pass plan.Pass, node *corev1.Node) (acting []actingTaint) {
	heardSince, heard := MajoritySince(pass)
	for _, taint := range node.Spec.Taints {
		if !evicts(taint) || !heard && taint.Key != corev1.TaintNodeOutOfService {
			continue
		}
		since := taint.TimeAdded.Time
		switch taint.Key {
		case corev1.TaintNodeUnreachable:
			silence := view.Get[*reports.Silence](pass.View, "", node.Name)
			if silence == nil || !silence.Lost { // the taint is from before this server's time
				continue
			}
			since = latest(since, heardSince, silence.CreationTimestamp.Time)
		case corev1.TaintNodeNotReady:
			since = latest(since, heardSince)
		}
		acting = append(acting, actingTaint{taint, since})
	}
	return acting
}

// endOfToleration returns when the first of the taints evicts the pod, if any ever does.
func endOfToleration(pod *corev1.Pod, taints []actingTaint) (end time.Time, limited bool) {
	arrived := pod.CreationTimestamp.Time
	if scheduled := podstate.Condition(pod, corev1.PodScheduled); scheduled != nil {
		arrived = latest(arrived, scheduled.LastTransitionTime.Time)
	}
	for _, taint := range taints {
		i := slices.IndexFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(klog.Logger{}, &taint.Taint, false) })
		if i < 0 {
			return time.Time{}, true
		}
		if seconds := pod.Spec.Tolerations[i].TolerationSeconds; seconds != nil {
			if at := latest(taint.since, arrived).Add(time.Duration(min(max(*seconds, 0), math.MaxInt32)) * time.Second); !limited || at.Before(end) {
				end, limited = at, true
			}
		}
	}
	return end, limited
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
