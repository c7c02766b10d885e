package scheduler

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// candidate is a pending pod with what can be worked out once for all nodes.
type candidate struct {
	*tenant
	cluster      *cluster
	nodeAffinity nodeaffinity.RequiredNodeAffinity
	claims       claims
	neighbours   neighbours
	spreads      []spread
}

func (c *cluster) newCandidate(pod *corev1.Pod) (*candidate, error) {
	claims, err := c.storage.claimsOf(pod)
	if err != nil {
		return nil, err
	}
	p := &candidate{tenant: newTenant(pod), cluster: c, claims: claims, nodeAffinity: nodeaffinity.GetRequiredNodeAffinity(pod)}
	p.survey()
	return p, nil
}

// survey works out what depends on where the other pods are.
func (p *candidate) survey() {
	p.neighbours, p.spreads = p.surveyNeighbours(), p.surveySpreads()
}

// A filter returns why the node won't do, or nil.
type filter func(*candidate, *node) (reasons []string)

var (
	// No eviction changes what lastingFilters say.
	lastingFilters  = []filter{uncordoned, taintsTolerated, heardFrom, selected, volumesReachable, spreadLabelled, nearRequiredPods}
	crowdingFilters = []filter{portsFree, resourcesFit, exclusiveClaimsFree, spreadEvenly, awayFromShunnedPods}
)

func (p *candidate) refusals(n *node, filters []filter) []string {
	for _, f := range filters {
		if reasons := f(p, n); reasons != nil {
			return reasons
		}
	}
	return nil
}

func (p *candidate) tolerates(taint *corev1.Taint) bool {
	return schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, p.Spec.Tolerations, taint, false)
}

func uncordoned(p *candidate, n *node) []string {
	if n.Spec.Unschedulable && !p.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return []string{"node(s) were unschedulable"}
	}
	return nil
}

func taintsTolerated(p *candidate, n *node) []string {
	for i := range n.Spec.Taints {
		if taint := &n.Spec.Taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !p.tolerates(taint) {
			return []string{fmt.Sprintf("node(s) had untolerated taint {%s: %s}", taint.Key, taint.Value)}
		}
	}
	return nil
}

func heardFrom(p *candidate, n *node) []string {
	if n.silent && !p.cluster.source.ToleratesSilence(p.Pod) {
		return []string{"node(s) were not sending heartbeats"}
	}
	return nil
}

var notSelected = []string{"node(s) didn't match Pod's node affinity/selector"}

func selected(p *candidate, n *node) []string {
	// A term that doesn't parse matches no node.
	if matches, _ := p.nodeAffinity.Match(n.Node); !matches {
		return notSelected
	}
	return nil
}
