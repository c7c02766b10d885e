package scheduler

import (
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/claimrules"
)

// districtNodes is how many nodes, and pods, are weighed together in a large cluster.
const districtNodes = 100

// triedDistricts is how many may fail a pass before it weighs the whole cluster.
const triedDistricts = 3

// district is a Source with only some of the nodes.
type district struct {
	Source
	nodes []*corev1.Node
}

func (d district) Nodes() []*corev1.Node { return d.nodes }

// byDistrict places pods that any node will do for without looking at every node, so
// that a pod costs the same in a cluster of any size. It returns nil if a pod has a
// wish that needs the whole cluster, or finds no good node in the districts that are tried.
func byDistrict(source Source, pending []*corev1.Pod) (decisions []Decision) {
	nodes := source.Nodes()
	count := len(nodes) / districtNodes
	if count < 2 || slices.ContainsFunc(pending, choosy) || anyConcerned(source, pending) {
		return nil
	}
	districts, failures := make([]*cluster, count), 0
	first := fnv.New32a()
	first.Write([]byte(pending[0].UID))
	for len(decisions) < len(pending) {
		at := (int(first.Sum32()>>1) + len(decisions)/districtNodes + failures) % count
		if districts[at] == nil {
			districts[at] = newCluster(district{source, everyNth(nodes[at:], count)})
		}
		if decision := districts[at].decide(pending[len(decisions)]); decision.Node != "" && !decision.reluctant {
			decisions = append(decisions, decision)
			continue
		}
		// The attempt has left its mark on that district, so the pass must never come back to it.
		if failures++; failures == triedDistricts || (len(pending)-1)/districtNodes+failures >= count {
			return nil
		}
	}
	return decisions
}

// everyNth makes a district, because nodes that are named alike tend to share a zone.
func everyNth(nodes []*corev1.Node, n int) (share []*corev1.Node) {
	for i := 0; i < len(nodes); i += n {
		share = append(share, nodes[i])
	}
	return share
}

func choosy(pod *corev1.Pod) bool {
	return pod.Spec.Affinity != nil || len(pod.Spec.TopologySpreadConstraints) > 0 ||
		len(claimrules.Uses(pod)) > 0 || pod.Status.NominatedNodeName != ""
}

// anyConcerned reports whether a placed pod has a stance on one of the pending pods.
func anyConcerned(source Source, pending []*corev1.Pod) bool {
	c, seen := &cluster{source: source}, map[string]bool{}
	for _, placed := range source.PodsWithAffinity() {
		for _, s := range stancesOf(placed) {
			if !seen[s.about] && slices.ContainsFunc(pending, func(pod *corev1.Pod) bool { return c.concerns(s, pod) }) {
				return true
			}
			seen[s.about] = true
		}
	}
	return false
}
