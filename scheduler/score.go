package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// A rating says how much a pod likes each node: higher is better.
type rating func(*node) float64

// criteria are weighed so that what a manifest asks for beats the defaults. The
// best node by a criterion gets its whole weight, and the worst none.
var criteria = []struct {
	weight float64
	// rate returns nil when the pod has no view.
	rate func(*candidate) rating
}{
	{1000, rateHealth},
	{100, rateTaints},
	{60, rateNodeAffinity},
	{60, rateNeighbours},
	{60, rateSpreads},
	{20, rateSiblings},
	{1, rateHeadroom},
}

// best returns the node with the highest score; of equals, the first.
func (p *candidate) best(nodes []*node) *node {
	if len(nodes) == 1 {
		return nodes[0]
	}
	scores, ratings := make([]float64, len(nodes)), make([]float64, len(nodes))
	for _, criterion := range criteria {
		rate := criterion.rate(p)
		if rate == nil {
			continue
		}
		for i, n := range nodes {
			ratings[i] = rate(n)
		}
		if low, high := slices.Min(ratings), slices.Max(ratings); high > low {
			for i, rated := range ratings {
				scores[i] += criterion.weight * (rated - low) / (high - low)
			}
		}
	}
	return nodes[slices.Index(scores, slices.Max(scores))]
}

// rateHealth keeps even a pod that tolerates silent nodes off them while it can.
func rateHealth(*candidate) rating {
	return func(n *node) float64 {
		if n.silent {
			return -1
		}
		return 0
	}
}

func rateTaints(p *candidate) rating {
	return func(n *node) (rated float64) {
		for i := range n.Spec.Taints {
			if !p.tolerates(&n.Spec.Taints[i]) {
				rated--
			}
		}
		return rated
	}
}

func rateNodeAffinity(p *candidate) rating {
	if p.Spec.Affinity == nil || p.Spec.Affinity.NodeAffinity == nil {
		return nil
	}
	terms, err := nodeaffinity.NewPreferredSchedulingTerms(p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return nil
	}
	return func(n *node) float64 { return float64(terms.Score(n.Node)) }
}

func rateNeighbours(p *candidate) rating {
	return func(n *node) (rated float64) {
		for _, preferred := range p.neighbours.preferences {
			count, _ := preferred.at(n)
			rated += float64(count * preferred.weight)
		}
		return rated
	}
}

func rateSpreads(p *candidate) rating {
	return func(n *node) (rated float64) {
		for _, s := range p.spreads {
			if s.required {
				continue
			}
			count, labelled := s.at(n)
			if !labelled { // worse than any domain
				for _, other := range s.counts {
					count = max(count, other+1)
				}
			}
			rated -= float64(count)
		}
		return rated
	}
}

// rateSiblings spreads the pods of one controller over nodes and zones.
func rateSiblings(p *candidate) rating {
	owner := metav1.GetControllerOfNoCopy(p.Pod)
	if owner == nil {
		return nil
	}
	onNode := p.cluster.tally("owner "+string(owner.UID), func(t *tenant) bool {
		other := metav1.GetControllerOfNoCopy(t.Pod)
		return other != nil && other.UID == owner.UID && t.DeletionTimestamp == nil
	})
	zones := groupBy(corev1.LabelTopologyZone, p.cluster.nodes, onNode)
	return func(n *node) float64 {
		inZone, labelled := zones.at(n)
		if !labelled { // a zone of its own
			inZone = onNode[n.index]
		}
		return -float64(onNode[n.index] + inZone)
	}
}

func rateHeadroom(p *candidate) rating {
	share := func(used, room int64) float64 { return float64(used) / float64(max(room, 1)) }
	return func(n *node) float64 {
		return -share(n.used.cpu+p.requests.cpu, n.room.cpu) -
			share(n.used.memory+p.requests.memory, n.room.memory) -
			share(n.used.pods+1, n.room.pods)
	}
}
