package scheduler

import (
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/claimrules"
)

// districtNodes is how many nodes, and pods, are weighed together in a large cluster.
const districtNodes = 100

// district is a Source with only some of the nodes.
type district struct {
	Source
	nodes []*corev1.Node
}

func (d district) Nodes() []*corev1.Node { return d.nodes }

// byDistrict places pods that any node will do for without looking at every node, so
// that a pod costs the same in a cluster of any size. It returns nil if a pod has a
// wish that needs the whole cluster, or finds no good node in its district.
func byDistrict(source Source, pending []*corev1.Pod) (decisions []Decision) {
	nodes := source.Nodes()
	count := len(nodes) / districtNodes
	if count < 2 || slices.ContainsFunc(pending, choosy) || anyConcerned(source, pending) {
		return nil
	}
	districts := make([]*cluster, count)
	first := fnv.New32a()
	first.Write([]byte(pending[0].UID))
	for i, pod := range pending {
		at := (int(first.Sum32()>>1) + i/districtNodes) % count
		if districts[at] == nil {
			// Every nth node, because nodes that are named alike tend to share a zone.
			var share []*corev1.Node
			for n := at; n < len(nodes); n += count {
				share = append(share, nodes[n])
			}
			districts[at] = newCluster(district{source, share})
		}
		decision := districts[at].decide(pod)
		if decision.Node == "" || decision.reluctant {
			return nil
		}
		decisions = append(decisions, decision)
	}
	return decisions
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
