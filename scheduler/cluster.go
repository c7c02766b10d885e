package scheduler

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// cluster is the source's state plus the choices made so far.
type cluster struct {
	source  Source
	nodes   []*node
	tallies map[string]*tally
	// stances are the placed pods' affinity terms, which bind newcomers too.
	stances map[stanceKey]*stanceTally
	storage storage
	// evicted counts the victims chosen so far against each disruption budget.
	evicted map[objectName]int32
}

type objectName struct{ namespace, name string }

type node struct {
	*corev1.Node
	index      int
	silent     bool
	room, used resources
	tenants    []*tenant
}

// tenant is a pod as it weighs on a node.
type tenant struct {
	*corev1.Pod
	priority int32
	requests resources
	ports    []corev1.ContainerPort
	stances  []stance
	leaving  bool
}

// tally counts, for each node, the tenants that match.
type tally struct {
	matches func(*tenant) bool
	onNode  []int
}

func newCluster(source Source) *cluster {
	c := &cluster{
		source: source, storage: newStorage(source),
		tallies: map[string]*tally{}, stances: map[stanceKey]*stanceTally{}, evicted: map[objectName]int32{},
	}
	for i, n := range source.Nodes() {
		c.nodes = append(c.nodes, &node{Node: n, index: i, silent: source.Silent(n.Name), room: resourcesOf(n.Status.Allocatable)})
	}
	for _, n := range c.nodes {
		for _, pod := range source.PodsOn(n.Name) {
			if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
				c.add(n, newTenant(pod))
			}
		}
	}
	return c
}

func newTenant(pod *corev1.Pod) *tenant {
	return &tenant{
		Pod: pod, priority: schedulinghelpers.PodPriority(pod), leaving: pod.DeletionTimestamp != nil,
		requests: requestsOf(pod), ports: hostPortsOf(pod), stances: stancesOf(pod),
	}
}

func (c *cluster) add(n *node, t *tenant) {
	n.tenants = append(n.tenants, t)
	c.count(n, t, +1)
}

func (c *cluster) remove(n *node, t *tenant) {
	n.tenants = slices.DeleteFunc(n.tenants, func(other *tenant) bool { return other == t })
	c.count(n, t, -1)
}

func (c *cluster) count(n *node, t *tenant, change int) {
	n.used.add(t.requests, int64(change))
	for _, tally := range c.tallies {
		if tally.matches(t) {
			tally.onNode[n.index] += change
		}
	}
	for _, s := range t.stances {
		if c.stances[s.stanceKey] == nil {
			c.stances[s.stanceKey] = &stanceTally{s, make([]int, len(c.nodes))}
		}
		c.stances[s.stanceKey].onNode[n.index] += change
	}
}

// tally returns the live count of matching tenants by node. The pods of one
// workload ask the same questions, so the key lets them share one scan.
func (c *cluster) tally(key string, matches func(*tenant) bool) []int {
	if known := c.tallies[key]; known != nil {
		return known.onNode
	}
	onNode := make([]int, len(c.nodes))
	for _, n := range c.nodes {
		for _, t := range n.tenants {
			if matches(t) {
				onNode[n.index]++
			}
		}
	}
	c.tallies[key] = &tally{matches, onNode}
	return onNode
}

// domains counts pods by the value that their nodes have for one label.
type domains struct {
	label  string
	counts map[string]int
}

func groupBy(label string, nodes []*node, onNode []int) domains {
	d := domains{label, map[string]int{}}
	for _, n := range nodes {
		if value, labelled := n.Labels[label]; labelled {
			d.counts[value] += onNode[n.index]
		}
	}
	return d
}

// at returns the count in the node's domain, and whether the node has a domain.
func (d domains) at(n *node) (count int, labelled bool) {
	value, labelled := n.Labels[d.label]
	if !labelled {
		return 0, false
	}
	return d.counts[value], true
}
