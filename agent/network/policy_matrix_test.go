package network_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/internal/must"
	"coracle/proto"
)

var (
	matrixSeed   = flag.Uint64("seed", 1, "the seed of the random policies")
	matrixRounds = flag.Int("rounds", 30, "how many times the policies change")
)

// matrix is a cluster whose every path is probed.
type matrix struct {
	*policed
	dice
	radar    *radar
	slots    [7]*member
	antennas map[string]antenna
	made     int
}

func TestPoliciesMatchTheModel(t *testing.T) {
	m := &matrix{policed: newPoliced(t, 3), dice: dice{rand.New(rand.NewPCG(*matrixSeed, 0))}, radar: &radar{t: t}, antennas: map[string]antenna{}}
	m.antennas["router"] = m.radar.mount(m.router, false)
	for _, n := range m.nodes {
		n.sh("echo 0 >/proc/sys/net/netfilter/nf_conntrack_checksum")
		m.antennas[n.name], m.antennas[n.name+" proxy"] = m.radar.mount(n.host, false), m.radar.mount(n.host, true)
	}
	m.setPolicy("lasting", m.policy())
	for slot := range m.slots {
		m.replacePod(slot)
	}
	// A table that is written anew gets another handle, and would hide a change that the kernel refused.
	handle := func() string {
		line, _, _ := strings.Cut(m.nodes[0].sh("nft -a list table ip coracle-policy"), "\n")
		return line
	}
	before := handle()
	var allowed, denied int
	for round := range *matrixRounds {
		for range 4 {
			m.change()
		}
		m.probeAll()
		allowed, denied = m.radar.settle(func() string {
			return fmt.Sprintf("seed %d, round %d:\n%s", *matrixSeed, round, must.Get(json.Marshal(m.rows(nil))))
		})
	}
	if after := handle(); after != before {
		t.Errorf("the table was written anew: %q became %q", before, after)
	}
	if t.Logf("%d packets passed and %d were dropped", allowed, denied); min(allowed, denied) < (allowed+denied)/10 {
		t.Error("the policies are too one-sided to show anything")
	}
}

func (m *matrix) change() {
	switch slot, key := m.IntN(len(m.slots)), fmt.Sprint("policy", m.IntN(6)); m.IntN(8) {
	case 0:
		m.setPolicy(key, nil)
	case 1:
		m.relabel(m.slots[slot], m.labels())
	case 2:
		m.setNamespace(pick(m.dice, namespaceNames...), m.labels())
	case 3:
		m.replacePod(slot)
	default:
		m.setPolicy(key, m.policy())
	}
}

// Each slot has a Service whose ports differ from the pod's.
func clusterIPOf(slot int) netip.Addr { return netip.AddrFrom4([4]byte{10, 96, 1, byte(slot)}) }

func nodePortOf(slot int, p port) port {
	return port{p.protocol, 30000 + 100*int32(slot) + p.number%97}
}

func allPorts() (all []port) {
	for _, protocol := range protocolNames {
		for _, number := range portNumbers {
			all = append(all, port{protocol, number})
		}
	}
	return all
}

func (m *matrix) replacePod(slot int) {
	if old := m.slots[slot]; old != nil {
		m.remove(old)
	}
	m.made++
	p := m.add(m.nodes[slot%len(m.nodes)], fmt.Sprint("pod", m.made), m.pod())
	m.slots[slot], m.antennas[p.name] = p, m.radar.mount(p.host, false)
	s := &proto.Service{Namespace: "default", Name: fmt.Sprint("slot", slot), ClusterIp: clusterIPOf(slot).String(), Endpoints: endpoints(p.pod)}
	for _, to := range allPorts() {
		name := fmt.Sprint(to)
		s.Ports = append(s.Ports, &proto.ServicePort{Name: name, Protocol: string(to.protocol), Port: to.number + 1, NodePort: nodePortOf(slot, to).number})
		s.Endpoints[0].Ports = append(s.Endpoints[0].Ports, &proto.TargetPort{Name: name, Port: to.number})
	}
	m.set(s)
}

func (m *matrix) probeAll() {
	for _, p := range allPorts() {
		for slot, server := range m.slots {
			for _, client := range m.slots {
				allowed := m.allows(client.party(), server.party(), p)
				m.radar.send(m.antennas[client.name], server.ip, p, server.name, allowed)
				m.radar.send(m.antennas[client.name], clusterIPOf(slot), port{p.protocol, p.number + 1}, server.name, allowed)
			}
			for _, n := range m.nodes {
				m.probeByNode(n, slot, p)
			}
		}
		for _, client := range m.slots {
			for _, h := range []*host{m.router, m.nodes[0].host, m.nodes[1].host} {
				m.radar.send(m.antennas[client.name], h.ip, p, h.name, m.allows(client.party(), party{ips: []netip.Addr{h.ip}}, p))
			}
		}
	}
	for _, client := range m.slots {
		m.probeDNS(client)
	}
}

// probeByNode sends what comes from a node, or from outside by way of it.
func (m *matrix) probeByNode(n *node, slot int, p port) {
	server := m.slots[slot]
	asNode := m.allows(party{ips: []netip.Addr{n.ip, n.gateway}}, server.party(), p)
	m.radar.send(m.antennas[n.name], server.ip, p, server.name, asNode || n == server.node)
	m.radar.send(m.antennas[n.name+" proxy"], server.ip, p, server.name, asNode)
	fromOutside := asNode
	if n == server.node {
		router := netip.AddrFrom4([4]byte{192, 168, n.ip.As4()[2], 254})
		fromOutside = m.allows(party{ips: []netip.Addr{router}}, server.party(), p)
	}
	m.radar.send(m.antennas["router"], n.ip, nodePortOf(slot, p), server.name, fromOutside)
}

func (m *matrix) probeDNS(client *member) {
	nameserver := netip.MustParseAddr("10.96.0.10")
	kubeDNS := party{ips: []netip.Addr{nameserver, client.node.gateway}, pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Labels: map[string]string{"k8s-app": "kube-dns"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{{Name: "dns", Protocol: "UDP", ContainerPort: 53}}}}},
	}}
	for _, p := range []port{{"UDP", 53}, {"TCP", 53}} {
		m.radar.send(m.antennas[client.name], nameserver, p, client.node.name, m.permits("Egress", client.object, kubeDNS, kubeDNS.pod, p))
	}
	// To reach DNS is not to reach the node that answers it.
	p := port{"TCP", 8080}
	m.radar.send(m.antennas[client.name], client.node.gateway, p, client.node.name, m.allows(client.party(), party{ips: []netip.Addr{client.node.gateway}}, p))
}
