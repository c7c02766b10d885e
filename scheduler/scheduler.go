// Package scheduler picks a node for each pending pod. It starts nothing and
// does no I/O. Each choice counts against its node at once, so two pods never
// claim the same free memory, port or volume.
package scheduler

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// Source is one consistent state of the cluster. The scheduler asks only for
// what the pending pods need, and changes nothing that it is given. A lookup
// returns nil for a missing object.
type Source interface {
	Nodes() []*corev1.Node
	PodsOn(node string) []*corev1.Pod
	// PodsWithAffinity returns those that have a pod affinity or anti-affinity.
	PodsWithAffinity() []*corev1.Pod
	// Silent reports whether the node is missing its heartbeats.
	Silent(node string) bool
	// ToleratesSilence reports whether the pod may go to a silent node.
	ToleratesSilence(pod *corev1.Pod) bool
	Namespace(name string) *corev1.Namespace
	Claim(namespace, name string) *corev1.PersistentVolumeClaim
	Volume(name string) *corev1.PersistentVolume
	Volumes() []*corev1.PersistentVolume
	StorageClass(name string) *storagev1.StorageClass
	Budgets(namespace string) []*policyv1.PodDisruptionBudget
}

// Decision is the fate of one pod: it has a Node or a Refusal.
type Decision struct {
	Pod *corev1.Pod
	// Node is where the pod goes, once its Reservations are bound.
	Node         string
	Reservations []Reservation
	// Refusal says why no node fits, in the words of a FailedScheduling event.
	Refusal string
	// Nominated is a node that will fit a refused pod when pods of lower priority
	// have left it. Victims are those of them that have yet to be deleted.
	Nominated string
	Victims   []*corev1.Pod

	// reluctant says that Node is silent, or has a taint that the pod would rather avoid.
	reluctant bool
}

// Schedule decides for each pod: highest priority first, then oldest first.
func Schedule(source Source, pending []*corev1.Pod) []Decision {
	if len(pending) == 0 {
		return nil
	}
	pending = slices.SortedStableFunc(slices.Values(pending), byImportance)
	if decisions := byDistrict(source, pending); decisions != nil {
		return decisions
	}
	c := newCluster(source)
	decisions := make([]Decision, 0, len(pending))
	for _, pod := range pending {
		decisions = append(decisions, c.decide(pod))
	}
	return decisions
}

func byImportance(a, b *corev1.Pod) int {
	return cmp.Or(
		cmp.Compare(schedulinghelpers.PodPriority(b), schedulinghelpers.PodPriority(a)),
		a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

func (c *cluster) decide(pod *corev1.Pod) Decision {
	if len(c.nodes) == 0 {
		return Decision{Pod: pod, Refusal: "no nodes available to schedule pods"}
	}
	p, err := c.newCandidate(pod)
	if err != nil {
		return Decision{Pod: pod, Refusal: noneAvailable(len(c.nodes), err.Error())}
	}
	refusals := refusalCounts{}
	fitting := make([]*node, 0, len(c.nodes))
	var crowded []*node
	for _, n := range c.nodes {
		if reasons := p.refusals(n, lastingFilters); reasons != nil {
			refusals.add(reasons...)
		} else if reasons := p.refusals(n, crowdingFilters); reasons != nil {
			refusals.add(reasons...)
			if resourcesFit(p, &node{room: n.room}) == nil { // it would fit there alone
				crowded = append(crowded, n)
			}
		} else {
			fitting = append(fitting, n)
		}
	}
	if len(fitting) == 0 {
		return c.preempt(p, crowded, noneAvailable(len(c.nodes), refusals.String()))
	}
	best := p.best(fitting)
	c.add(best, p.tenant)
	return Decision{Pod: pod, Node: best.Name, Reservations: p.reserveVolumes(best), reluctant: best.silent || rateTaints(p)(best) < 0}
}
