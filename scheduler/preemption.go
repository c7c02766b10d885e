package scheduler

import (
	"cmp"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// clearing is a way to make room on one node.
type clearing struct {
	node *node
	// victims leaves out the pods that are already on their way out.
	victims []*tenant
	// breaches counts the victims that a disruption budget would protect.
	breaches        int
	highestPriority int32
}

// preempt looks among the crowded nodes for the cheapest one to clear, and holds
// the room there against the less important pods that follow.
func (c *cluster) preempt(p *candidate, crowded []*node, refusal string) Decision {
	decision := Decision{Pod: p.Pod, Refusal: refusal}
	if policy := p.Spec.PreemptionPolicy; policy != nil && *policy == corev1.PreemptNever {
		decision.Refusal += " preemption: not eligible due to preemptionPolicy=Never."
		return decision
	}
	refusals := refusalCounts{"Preemption is not helpful for scheduling": len(c.nodes) - len(crowded)}
	var clearings []clearing
	for _, n := range crowded {
		if found, reasons := p.clear(n); reasons != nil {
			refusals.add(reasons...)
		} else {
			clearings = append(clearings, found)
		}
	}
	if len(clearings) == 0 {
		decision.Refusal += " preemption: " + noneAvailable(len(c.nodes), refusals.String())
		return decision
	}
	cheapest := slices.MinFunc(clearings, p.byCost)
	for _, victim := range cheapest.victims {
		victim.leaving = true
		c.spendBudgets(victim, c.evicted)
		decision.Victims = append(decision.Victims, victim.Pod)
	}
	c.add(cheapest.node, p.tenant)
	decision.Nominated = cheapest.node.Name
	return decision
}

func (p *candidate) byCost(a, b clearing) int {
	elsewhere := func(c clearing) int {
		if c.node.Name == p.Status.NominatedNodeName {
			return 0
		}
		return 1
	}
	return cmp.Or(
		cmp.Compare(a.breaches, b.breaches),
		cmp.Compare(a.highestPriority, b.highestPriority),
		cmp.Compare(len(a.victims), len(b.victims)),
		cmp.Compare(elsewhere(a), elsewhere(b)))
}

// clear takes every pod of lower priority off the node, and then puts back as
// many as still leave room. It leaves the cluster as it found it.
func (p *candidate) clear(n *node) (found clearing, reasons []string) {
	c := p.cluster
	var lesser []*tenant
	for _, t := range n.tenants {
		// A silent node would never confirm that its victims are gone.
		if t.priority < p.priority && !n.silent {
			lesser = append(lesser, t)
		}
	}
	if len(lesser) == 0 {
		return found, []string{"No preemption victims found for incoming pod"}
	}
	for _, t := range lesser {
		c.remove(n, t)
	}
	refusals := func() []string {
		p.survey()
		if reasons := nearRequiredPods(p, n); reasons != nil {
			return reasons
		}
		return p.refusals(n, crowdingFilters)
	}
	found = clearing{node: n, highestPriority: math.MinInt32}
	gone := lesser
	if reasons = refusals(); reasons == nil {
		gone = nil
		for _, t := range c.mostWorthKeepingFirst(lesser) {
			if c.add(n, t); refusals() != nil {
				c.remove(n, t)
				gone = append(gone, t)
			}
		}
	}
	spent := maps.Clone(c.evicted)
	for _, t := range gone {
		c.add(n, t)
		if t.leaving {
			continue
		}
		found.victims, found.highestPriority = append(found.victims, t), max(found.highestPriority, t.priority)
		if c.spendBudgets(t, spent) {
			found.breaches++
		}
	}
	return found, reasons
}

// mostWorthKeepingFirst puts the pods that a budget protects first, and those
// that are leaving anyway last.
func (c *cluster) mostWorthKeepingFirst(tenants []*tenant) []*tenant {
	slices.SortFunc(tenants, func(a, b *tenant) int {
		return cmp.Or(byImportance(a.Pod, b.Pod), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	var protected, plain, leaving []*tenant
	spent := maps.Clone(c.evicted)
	for _, t := range slices.Backward(tenants) {
		switch {
		case t.leaving:
			leaving = append(leaving, t)
		case c.spendBudgets(t, spent):
			protected = append(protected, t)
		default:
			plain = append(plain, t)
		}
	}
	ordered := slices.Concat(leaving, plain, protected)
	slices.Reverse(ordered)
	return ordered
}

// spendBudgets counts the tenant's eviction, and reports whether it overdraws a budget.
func (c *cluster) spendBudgets(t *tenant, spent map[objectName]int32) (overdrawn bool) {
	for _, budget := range c.source.Budgets(t.Namespace) {
		if selectorOf(budget.Spec.Selector).Matches(labels.Set(t.Labels)) {
			name := objectName{budget.Namespace, budget.Name}
			spent[name]++
			overdrawn = overdrawn || spent[name] > budget.Status.DisruptionsAllowed
		}
	}
	return overdrawn
}
