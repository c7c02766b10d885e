// Package isolation turns NetworkPolicies into the sets and chains that enforce
// them on one node. It does no I/O. Policies are compiled when they arrive, so
// a pod that comes or goes changes only elements and two short chains of its own.
package isolation

import (
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/agent/network/addressing"
	"coracle/proto"
)

// Update holds rows of the node's table by their keys. A nil row is removed.
// The rows are shared and read-only.
type Update struct {
	// Full says that there are no other rows.
	Full       bool
	Policies   map[string]*networkingv1.NetworkPolicy
	Namespaces map[string]*proto.Namespace
	Members    map[string]*proto.Member
	// Pods holds the node's own, by UID.
	Pods map[string]*corev1.Pod
}

// Table is a node's view of the policies. It is not safe for concurrent use.
type Table struct {
	layout
	plan addressing.Plan

	policies map[string]*policy
	// These three follow from the policies. Selections are by namespace.
	groups       map[Set]group
	selections   map[string][]selection
	policyChains map[string][]Rule

	namespaces map[string]*proto.Namespace
	labelsOf   map[string]labels.Set
	// rows holds the server's members, and members those that count, by key.
	rows    map[string]*proto.Member
	members map[string]*member
	// claimed counts the rows that have each address of this node.
	claimed map[netip.Addr]int

	pods      map[string]*corev1.Pod
	residents map[netip.Addr]resident
}

// NewTable returns a table with no policy.
func NewTable(plan addressing.Plan) *Table {
	t := &Table{
		layout: newLayout(), plan: plan, policies: map[string]*policy{},
		namespaces: map[string]*proto.Namespace{}, labelsOf: map[string]labels.Set{},
		rows: map[string]*proto.Member{}, members: map[string]*member{}, claimed: map[netip.Addr]int{},
		pods: map[string]*corev1.Pod{}, residents: map[netip.Addr]resident{},
	}
	t.setMember("nameserver", &member{ip: plan.DNS(), servesDNS: true})
	t.setMember("spare nameserver", &member{ip: plan.SpareDNS(), servesDNS: true})
	t.SetNode(plan.Pods, plan.Node)
	return t
}

// Active says whether there is any policy.
func (t *Table) Active() bool { return len(t.policies) > 0 }

// SetNode notes which node has a pod range. With a zero address, none has.
func (t *Table) SetNode(pods netip.Prefix, address netip.Addr) {
	var gateway *member
	if address.IsValid() {
		gateway = &member{ip: addressing.GatewayOf(pods), node: address, servesDNS: true}
	}
	t.setMember("gateway of "+pods.String(), gateway)
}

// Apply takes an update in.
func (t *Table) Apply(update Update) {
	system := t.labelsOf[metav1.NamespaceSystem]
	merge(update.Full, t.namespaces, update.Namespaces, t.setNamespace)
	merge(update.Full, t.rows, update.Members, t.setRow)
	merge(update.Full, t.pods, update.Pods, t.setPod)
	changed := false
	setPolicy := func(key string, source *networkingv1.NetworkPolicy) {
		if changed = true; source == nil {
			delete(t.policies, key)
		} else {
			t.policies[key] = compile(source, t.plan, t.labelsOf[metav1.NamespaceSystem])
		}
	}
	if !maps.Equal(system, t.labelsOf[metav1.NamespaceSystem]) {
		for key, p := range t.policies {
			setPolicy(key, p.source)
		}
	}
	merge(update.Full, t.policies, update.Policies, setPolicy)
	if changed {
		t.link()
	}
}

// merge sets the changed rows. If they are all the rows, it removes the others.
func merge[Have, Row any](full bool, have map[string]Have, changed map[string]*Row, set func(key string, row *Row)) {
	if full {
		for key := range have {
			if changed[key] == nil {
				set(key, nil)
			}
		}
	}
	for key, row := range changed {
		set(key, row)
	}
}

func put[K comparable, V any](rows map[K]*V, key K, row *V) {
	if rows[key] = row; row == nil {
		delete(rows, key)
	}
}

func (t *Table) setNamespace(key string, row *proto.Namespace) {
	name := row.GetName()
	if row == nil {
		name = t.namespaces[key].GetName()
	}
	put(t.namespaces, key, row)
	var inside []*member
	for _, m := range t.members {
		if m.namespace == name {
			inside = append(inside, m)
		}
	}
	t.count(-1, inside...)
	if t.labelsOf[name] = row.GetLabels(); row == nil {
		delete(t.labelsOf, name)
	}
	t.count(1, inside...)
}

// setRow leaves out the pods of this node, whose addresses it knows better than the server.
func (t *Table) setRow(key string, row *proto.Member) {
	if old, _ := netip.ParseAddr(t.rows[key].GetIp()); t.plan.Pods.Contains(old) {
		t.claimed[old]--
	}
	put(t.rows, key, row)
	var remote *member
	if ip, _ := netip.ParseAddr(row.GetIp()); t.plan.Pods.Contains(ip) {
		t.claimed[ip]++
	} else if t.plan.Cluster.Contains(ip) {
		remote = &member{ip: ip, namespace: row.GetNamespace(), labels: row.GetLabels(), ports: row.GetPorts()}
	}
	t.setMember(key, remote)
}

// Claimed returns the addresses of this node that other nodes may still take for a pod's.
func (t *Table) Claimed() map[netip.Addr]bool {
	claimed := make(map[netip.Addr]bool, len(t.claimed))
	for ip, rows := range t.claimed {
		claimed[ip] = rows > 0
	}
	return claimed
}

func (t *Table) setMember(key string, m *member) {
	if old := t.members[key]; old != nil {
		t.count(-1, old)
	}
	if put(t.members, key, m); m != nil {
		t.count(1, m)
	}
}

func (t *Table) count(by int, members ...*member) {
	for _, g := range t.groups {
		for _, m := range members {
			t.countIn(g, m, by)
		}
	}
}

func (t *Table) countIn(g group, m *member, by int) {
	if g.holds(m, t.labelsOf[m.namespace]) {
		t.elements.Count(g.elementOf(m), by)
	}
}

// link joins the compiled policies.
func (t *Table) link() {
	groups, chains := map[Set]group{}, map[string][]Rule{}
	t.selections = map[string][]selection{}
	for _, key := range slices.Sorted(maps.Keys(t.policies)) {
		p := t.policies[key]
		for _, g := range p.groups {
			groups[g.set] = g
		}
		maps.Copy(chains, p.portChains)
		for _, s := range p.selections {
			if _, known := chains[s.chain]; !known {
				t.selections[p.source.Namespace] = append(t.selections[p.source.Namespace], s)
			}
			chains[s.chain] = append(chains[s.chain], p.allows[s.chain]...)
		}
	}
	t.countMissing(t.groups, groups, -1)
	t.countMissing(groups, t.groups, 1)
	for name := range t.policyChains {
		t.setChain(name, nil)
	}
	for name, rules := range chains {
		t.setChain(name, rules)
	}
	t.groups, t.policyChains = groups, chains
	for ip := range t.residents {
		t.isolate(ip)
	}
}

// countMissing counts, with their members, those of the groups that are not among others.
func (t *Table) countMissing(groups, others map[Set]group, by int) {
	for set, g := range groups {
		if _, shared := others[set]; shared {
			continue
		}
		t.sets.Count(set, by)
		for _, m := range t.members {
			t.countIn(g, m, by)
		}
	}
}
