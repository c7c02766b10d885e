package scheduler

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// stance is one pod affinity or anti-affinity term, ready to match pods.
type stance struct {
	stanceKey
	pods, namespaceLabels labels.Selector
	namespaces            []string
}

type stanceKey struct {
	// about is equal for stances that match the same pods.
	about, topology string
	required        bool
	// weight is positive for affinity and negative for anti-affinity.
	weight int
}

// stanceTally counts, for each node, the tenants that take a stance.
type stanceTally struct {
	stance
	onNode []int
}

func stancesOf(pod *corev1.Pod) (stances []stance) {
	collect := func(sign int, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
		for _, term := range required {
			stances = append(stances, newStance(pod, term, true, sign))
		}
		for _, term := range preferred {
			stances = append(stances, newStance(pod, term.PodAffinityTerm, false, sign*int(term.Weight)))
		}
	}
	if pod.Spec.Affinity == nil {
		return nil
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		collect(+1, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		collect(-1, a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return stances
}

func newStance(pod *corev1.Pod, term corev1.PodAffinityTerm, required bool, weight int) stance {
	// The API has already merged matchLabelKeys and mismatchLabelKeys into the selector.
	s := stance{pods: selectorOf(term.LabelSelector), namespaces: term.Namespaces, namespaceLabels: selectorOf(term.NamespaceSelector)}
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		s.namespaces = []string{pod.Namespace}
	}
	about := fmt.Sprintf("pods %s in %q or %s", describe(s.pods), s.namespaces, describe(s.namespaceLabels))
	s.stanceKey = stanceKey{about, term.TopologyKey, required, weight}
	return s
}

// selectorOf selects nothing for a selector that is missing or doesn't parse.
func selectorOf(selector *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// describe tells "everything" from "nothing", which both print as "".
func describe(selector labels.Selector) string {
	return fmt.Sprintf("(%s) all=%t", selector, selector.Empty())
}

func (c *cluster) concerns(s stance, pod *corev1.Pod) bool {
	if !s.pods.Matches(labels.Set(pod.Labels)) {
		return false
	}
	if slices.Contains(s.namespaces, pod.Namespace) {
		return true
	}
	if labels.MatchesNothing(s.namespaceLabels) {
		return false
	}
	namespace := c.source.Namespace(pod.Namespace)
	return namespace != nil && s.namespaceLabels.Matches(labels.Set(namespace.Labels))
}

// neighbours says where the pods are that a candidate has a stance on, and
// those that have a stance on it.
type neighbours struct {
	needed, shunned, shunning []domains
	preferences               []preference
	// pioneer lets the first pod of a group that must stay together go anywhere.
	pioneer bool
}

type preference struct {
	domains
	weight int
}

func (p *candidate) surveyNeighbours() (found neighbours) {
	c := p.cluster
	var needs []stance
	for _, s := range p.stances {
		if s.required && s.weight > 0 {
			needs = append(needs, s)
			continue
		}
		where := groupBy(s.topology, c.nodes, c.tally(s.about, func(t *tenant) bool { return c.concerns(s, t.Pod) }))
		if s.required {
			found.shunned = append(found.shunned, where)
		} else {
			found.preferences = append(found.preferences, preference{where, s.weight})
		}
	}
	if len(needs) > 0 {
		found.needed, found.pioneer = p.surveyNeeds(needs)
	}
	for _, held := range c.stances {
		if !c.concerns(held.stance, p.Pod) {
			continue
		}
		if where := groupBy(held.topology, c.nodes, held.onNode); held.required && held.weight < 0 {
			found.shunning = append(found.shunning, where)
		} else {
			found.preferences = append(found.preferences, preference{where, held.weight})
		}
	}
	return found
}

// surveyNeeds finds, as Kubernetes does, the pods that meet all the required terms at once.
func (p *candidate) surveyNeeds(needs []stance) (needed []domains, pioneer bool) {
	c := p.cluster
	meetsAll := func(t *tenant) bool {
		return !slices.ContainsFunc(needs, func(s stance) bool { return !c.concerns(s, t.Pod) })
	}
	key := "all of"
	for _, s := range needs {
		key += "; " + s.about
	}
	onNode := c.tally(key, meetsAll)
	pioneer = meetsAll(p.tenant)
	for _, s := range needs {
		where := groupBy(s.topology, c.nodes, onNode)
		needed = append(needed, where)
		for _, count := range where.counts {
			pioneer = pioneer && count == 0
		}
	}
	return needed, pioneer
}

func nearRequiredPods(p *candidate, n *node) []string {
	for _, where := range p.neighbours.needed {
		if count, labelled := where.at(n); !labelled || count == 0 && !p.neighbours.pioneer {
			return []string{"node(s) didn't match pod affinity rules"}
		}
	}
	return nil
}

func awayFromShunnedPods(p *candidate, n *node) []string {
	occupied := func(where domains) bool {
		count, _ := where.at(n)
		return count > 0
	}
	switch {
	case slices.ContainsFunc(p.neighbours.shunned, occupied):
		return []string{"node(s) didn't match pod anti-affinity rules"}
	case slices.ContainsFunc(p.neighbours.shunning, occupied):
		return []string{"node(s) didn't satisfy existing pods anti-affinity rules"}
	}
	return nil
}
