package isolation

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/internal/namedports"
)

// resident is a pod that has an address on this node.
type resident struct {
	uid, namespace string
	// pod is the last that was heard of it. It is nil for one that was deleted while no agent ran.
	pod *corev1.Pod
}

// Attach notes that a pod of this node has an address. It returns the pod, if that is known.
func (t *Table) Attach(uid, namespace string, ip netip.Addr) *corev1.Pod {
	t.settle(ip, resident{uid, namespace, t.pods[uid]})
	return t.pods[uid]
}

// Detach undoes Attach.
func (t *Table) Detach(uid string) {
	for ip, r := range t.residents {
		if r.uid == uid {
			delete(t.residents, ip)
			t.setMember(ip.String(), nil)
			t.isolate(ip)
		}
	}
}

func (t *Table) setPod(uid string, pod *corev1.Pod) {
	put(t.pods, uid, pod)
	for ip, r := range t.residents {
		if r.uid == uid && pod != nil {
			t.settle(ip, resident{uid, r.namespace, pod})
		}
	}
}

func (t *Table) settle(ip netip.Addr, r resident) {
	m := &member{ip: ip}
	if r.pod != nil {
		m.namespace, m.labels, m.ports = r.namespace, r.pod.Labels, namedports.Of(r.pod)
	}
	t.residents[ip] = r
	t.setMember(ip.String(), m)
	t.isolate(ip)
}

// isolate gives an address a chain in each direction in which a policy selects its pod.
func (t *Table) isolate(ip netip.Addr) {
	for _, direction := range []Set{Ingress, Egress} {
		entry := Element{Set: direction, IP: ip, Chain: direction.Name + "-" + ip.String()}
		rules := t.rulesOf(ip, direction)
		if was, is := t.chains[entry.Chain] != nil, rules != nil; is && !was {
			t.elements.Count(entry, 1)
		} else if was && !is {
			t.elements.Count(entry, -1)
		}
		t.setChain(entry.Chain, rules)
	}
}

// rulesOf returns nil where nothing isolates. A pod whose labels are unknown is isolated, and allowed nothing.
func (t *Table) rulesOf(ip netip.Addr, direction Set) (rules []Rule) {
	r, isolated := t.residents[ip], false
	for _, s := range t.selections[r.namespace] {
		if s.direction != direction || r.pod != nil && !s.pods.Matches(labels.Set(r.pod.Labels)) {
			continue
		}
		if isolated = true; r.pod != nil && t.chains[s.chain] != nil {
			rules = append(rules, Rule{Jump: s.chain})
		}
	}
	if !isolated {
		return nil
	}
	// A pod always reaches itself, also through a Service.
	return append(rules, Rule{Peers: Peers{AreDestination: direction == Egress, First: ip, Last: ip}}, Rule{Drop: true})
}
