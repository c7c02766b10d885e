package failover

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/fence/identity"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/proto"
)

// maxHolds keeps the ledger within a ConfigMap's size, even with the longest names.
const maxHolds = 1000

var (
	gatedPods         = view.NewSubset(func(pod *corev1.Pod) bool { return pod.Labels[proto.GatedLabel] == "true" })
	fencedSets        = view.NewSubset(asksForFence[*appsv1.StatefulSet])
	fencedDeployments = view.NewSubset(asksForFence[*appsv1.Deployment])
)

func asksForFence[T view.Object](workload T) bool {
	fenced, _ := annotations.Failover(workload)
	return fenced
}

// concerned returns the placed, living pods that have a gate or whose workload
// asks for one. It reads no other pod or workload, so no other wakes the controller.
func concerned(r *view.Reader) []*corev1.Pod {
	pods := gatedPods.All(r)
	for _, set := range fencedSets.All(r) {
		pods = append(pods, view.ControlledBy[*corev1.Pod](r, set)...)
	}
	for _, deployment := range fencedDeployments.All(r) {
		for _, rs := range view.ControlledBy[*appsv1.ReplicaSet](r, deployment) {
			pods = append(pods, view.ControlledBy[*corev1.Pod](r, rs)...)
		}
	}
	return slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" || podstate.Finished(pod) || removed(pod) })
}

// letIn enters the pods that the ledger lacks, unless their identity is taken.
func (k *keeper) letIn(pods []*corev1.Pod) {
	seen := map[types.UID]bool{}
	for _, hold := range k.stored.Holds {
		seen[hold.UID] = true
	}
	for _, pod := range pods {
		if seen[pod.UID] {
			continue
		}
		seen[pod.UID] = true
		id := identity.Of(k.View, pod)
		hold := ledger.Hold{UID: pod.UID, Namespace: pod.Namespace, Name: pod.Name, Identity: id.Name, Node: pod.Spec.NodeName, IP: pod.Status.PodIP}
		switch {
		case len(k.next.Holds) >= maxHolds:
			k.plan.Record(plan.Warning(pod, "FenceFull", fmt.Sprintf("The fence already holds its limit of %d pods; delete some", maxHolds)))
		case !identity.Gated(pod):
			if id.Fenced {
				hold.State = ledger.Adopting
			}
		case id.Workload != nil && !id.Fenced:
			hold.State = ledger.Freed
		case pod.DeletionTimestamp == nil && k.vacant(pod, id):
			hold.State = ledger.Held
		}
		if hold.State != "" {
			k.next.Holds = append(k.next.Holds, hold)
		}
	}
}

// vacant reports whether the identity has room for the pod. A Deployment's new
// pod also waits for every one that is ending, as its Recreate strategy promises.
func (k *keeper) vacant(pod *corev1.Pod, id identity.Identity) bool {
	taken := 0
	for _, other := range k.next.Holds {
		switch {
		case other.Identity != id.Name:
		case other.Leased():
			taken++
		case other.State == ledger.Ending:
			if k.silent(other.Node) {
				k.plan.Record(plan.Normal(pod, "WaitingForFence", fmt.Sprintf("Pod %s may have a network until the lease of node %s runs out", other.Name, other.Node)))
			}
			return false
		case other.State == ledger.Fenced && !k.dropped(other):
			return false
		}
	}
	return taken < id.Copies
}

// dropped reports whether every live node drops the fenced pod's packets.
func (k *keeper) dropped(fenced ledger.Hold) bool {
	return k.stored.Find(fenced.UID).State == ledger.Fenced && !slices.ContainsFunc(view.All[*corev1.Node](k.View), func(node *corev1.Node) bool {
		return node.Name != fenced.Node && !k.silent(node.Name) && !k.obeyed(node.Name)
	})
}
