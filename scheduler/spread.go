package scheduler

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
)

const unevenSpread = "node(s) didn't match pod topology spread constraints"

// spread is a topology spread constraint with the pods that it counts.
type spread struct {
	domains
	required bool
	// most is the highest count that a domain may have and still take the pod.
	most int
}

func (p *candidate) surveySpreads() (spreads []spread) {
	for _, constraint := range p.Spec.TopologySpreadConstraints {
		namespace := p.Namespace
		selector := selectorOf(constraint.LabelSelector)
		counted := func(t *tenant) bool {
			return t.Namespace == namespace && t.DeletionTimestamp == nil && selector.Matches(labels.Set(t.Labels))
		}
		onNode := p.cluster.tally("spread "+namespace+" "+describe(selector), counted)
		s := spread{
			domains:  groupBy(constraint.TopologyKey, p.nodesCountedBy(constraint), onNode),
			required: constraint.WhenUnsatisfiable == corev1.DoNotSchedule,
			most:     int(constraint.MaxSkew),
		}
		// With maxSkew 1 and counts 2, 2 and 3, a pod that counts itself may join
		// a domain of at most 1+2-1 = 2.
		if len(s.counts) >= max(1, int(ptr.Deref(constraint.MinDomains, 1))) {
			s.most += slices.Min(slices.Collect(maps.Values(s.counts)))
		}
		if counted(p.tenant) {
			s.most--
		}
		spreads = append(spreads, s)
	}
	return spreads
}

func (p *candidate) nodesCountedBy(constraint corev1.TopologySpreadConstraint) []*node {
	bySelector := ptr.Deref(constraint.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor) == corev1.NodeInclusionPolicyHonor
	byTaints := ptr.Deref(constraint.NodeTaintsPolicy, corev1.NodeInclusionPolicyIgnore) == corev1.NodeInclusionPolicyHonor
	return slices.DeleteFunc(slices.Clone(p.cluster.nodes), func(n *node) bool {
		return bySelector && selected(p, n) != nil || byTaints && taintsTolerated(p, n) != nil || spreadLabelled(p, n) != nil
	})
}

func spreadLabelled(p *candidate, n *node) []string {
	for _, constraint := range p.Spec.TopologySpreadConstraints {
		if _, labelled := n.Labels[constraint.TopologyKey]; !labelled && constraint.WhenUnsatisfiable == corev1.DoNotSchedule {
			return []string{unevenSpread + " (missing required label)"}
		}
	}
	return nil
}

func spreadEvenly(p *candidate, n *node) []string {
	for _, s := range p.spreads {
		if count, _ := s.at(n); s.required && count > s.most {
			return []string{unevenSpread}
		}
	}
	return nil
}
