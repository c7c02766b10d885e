// Package failover replaces a silent node's pods behind the fence, for the
// workloads that ask. Its invariant, that two pods with one identity never both
// have a network, rests on the ledger alone: removing a pod is always safe,
// because the replacement's gate stays shut until the ledger lets it in.
package failover

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/eviction"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/fence/identity"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// Controllers keep the ledger, remove fenced pods, and give their replacements new volumes.
func Controllers(term ledger.Term) []plan.Controller {
	f := failover{term}
	return []plan.Controller{
		{Name: "fence-controller", Plan: f.planLedger},
		plan.For("failover-controller", f.planNode),
		plan.For("failover-volume-controller", f.planVolume),
	}
}

type failover struct{ ledger.Term }

// planNode removes the node's fenced pods, and those that were never let in.
func (f failover) planNode(pass plan.Pass, node *corev1.Node) (p plan.Plan) {
	book := ledger.Read(pass.View)
	if book.Serial == 0 {
		return p
	}
	for _, hold := range book.Holds {
		if hold.Node == node.Name && hold.State == ledger.Fenced {
			if pod := podOf(pass.View, hold); pod != nil {
				p.Add(removal(pod))
			}
		}
	}
	if due, lost := f.givenUpAt(pass, node.Name); lost && reached(pass, &p, due) {
		for _, pod := range pass.View.PodsOn(node.Name) {
			state := book.Find(pod.UID).State
			switch moves, obstacle := mayMove(pass, &p, pod); {
			case moves && state == "" && identity.Gated(pod):
				p.Add(removal(pod))
			case moves && state != ledger.Held && state != ledger.Fenced:
				p.Record(waits(pod, "the node went silent before it could put the pod behind the fence"))
			case obstacle != "":
				p.Record(waits(pod, obstacle))
			}
		}
	}
	return p
}

func removal(pod *corev1.Pod) plan.Write {
	message := fmt.Sprintf("Node %s went silent, and the pod has no network there; replacing it", pod.Spec.NodeName)
	return plan.Write{Verb: plan.Delete, Object: pod, Options: *metav1.NewDeleteOptions(0), Done: plan.Warning(pod, "Fenced", message)}
}

func waits(pod *corev1.Pod, why string) *plan.Event {
	return plan.Warning(pod, "FailoverBlocked", fmt.Sprintf("Waiting for node %s: %s", pod.Spec.NodeName, why))
}

// givenUpAt returns when a lost node's pods and volumes may be left behind. That
// is never while most nodes are silent, nor soon after, or the last node to come
// back from an outage would lose them for being a moment late.
func (f failover) givenUpAt(pass plan.Pass, node string) (due time.Time, lost bool) {
	silence := view.Get[*reports.Silence](pass.View, "", node)
	if silence == nil || !silence.Lost {
		return due, false
	}
	if due, lost = eviction.MajoritySince(pass); silence.CreationTimestamp.After(due) {
		due = silence.CreationTimestamp.Time
	}
	// Silence begins at 1.5 s, so this is 5.5 s: just before a lease and its margin are over.
	return due.Add(f.Lease * 4 / 5), lost
}

// mayMove reports whether a pod on a lost node is to be replaced. If it asked for that and cannot be, obstacle says why.
func mayMove(pass plan.Pass, p *plan.Plan, pod *corev1.Pod) (moves bool, obstacle string) {
	id := identity.Of(pass.View, pod)
	if !id.Fenced || removed(pod) {
		return false, ""
	}
	stranded, recheck := podstate.Stranded(pass.View, pod, pass.Now)
	if p.RecheckAt(recheck); !stranded {
		return false, ""
	}
	// Its replacement would follow it there, and so on without end.
	if podstate.NodeCondition(view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName)).LastTransitionTime.Before(&pod.CreationTimestamp) {
		return false, "the pod was sent there while the node was silent; check its nodeName and tolerations"
	}
	for _, debugger := range pod.Spec.EphemeralContainers {
		spec := corev1.PodSpec{Containers: []corev1.Container{corev1.Container(debugger.EphemeralContainerCommon)}}
		if escape := annotations.EscapesFence(&spec); escape != "" {
			return false, "the fence cannot hold " + escape
		}
	}
	obstacle = anchor(pass.View, pod, id)
	return obstacle == "", obstacle
}

// podOf returns the hold's pod, or nil if that has been removed.
func podOf(r *view.Reader, hold ledger.Hold) *corev1.Pod {
	if pod := view.Get[*corev1.Pod](r, hold.Namespace, hold.Name); pod != nil && pod.UID == hold.UID && !removed(pod) {
		return pod
	}
	return nil
}

// removed reports whether only finalizers keep the pod in the API.
func removed(pod *corev1.Pod) bool {
	return pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// reached asks for another pass at a time that is still to come.
func reached(pass plan.Pass, p *plan.Plan, at time.Time) bool {
	if pass.Now.Before(at) {
		p.RecheckAt(at)
	}
	return !pass.Now.Before(at)
}
