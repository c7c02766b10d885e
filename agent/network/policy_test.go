package network_test

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"coracle/agent/network"
	"coracle/agent/network/isolation"
	"coracle/internal/must"
	"coracle/internal/namedports"
	"coracle/proto"
)

func (a *Agent) ApplyPolicies(update isolation.Update, _ *struct{}) error {
	return a.network.ApplyPolicies(func() isolation.Update { return update })
}

// policed is a cluster whose nodes are told of policies and of all that they select.
type policed struct {
	*cluster
	model
	members map[string]*member
}

type member struct {
	*pod
	object *corev1.Pod
}

func (m *member) party() party { return party{m.object, []netip.Addr{m.ip}} }

func (m *member) row() *proto.Member {
	return &proto.Member{Namespace: m.object.Namespace, Labels: m.object.Labels, Ip: m.ip.String(), Ports: namedports.Of(m.object)}
}

func newPoliced(t *testing.T, size int) *policed {
	c := &policed{newCluster(t, size), model{map[string]*networkingv1.NetworkPolicy{}, map[string]map[string]string{}}, map[string]*member{}}
	for _, name := range namespaceNames {
		c.namespaces[name] = map[string]string{corev1.LabelMetadataName: name}
	}
	for _, n := range c.nodes {
		n.call("ApplyPolicies", c.rows(n), nil)
	}
	return c
}

// rows returns a node's full table.
func (c *policed) rows(n *node) isolation.Update {
	all := isolation.Update{Full: true, Policies: c.policies, Namespaces: map[string]*proto.Namespace{}, Members: map[string]*proto.Member{}, Pods: map[string]*corev1.Pod{}}
	for name, labels := range c.namespaces {
		all.Namespaces[name] = &proto.Namespace{Name: name, Labels: labels}
	}
	for name, m := range c.members {
		if all.Members[name] = m.row(); m.node == n {
			all.Pods[name] = m.object
		}
	}
	return all
}

func (c *policed) tell(update isolation.Update) {
	for _, n := range c.nodes {
		if n.process != nil {
			n.call("ApplyPolicies", update, nil)
		}
	}
}

func (c *policed) setPolicy(key string, policy *networkingv1.NetworkPolicy) {
	if c.policies[key] = policy; policy == nil {
		delete(c.policies, key)
	}
	c.tell(isolation.Update{Policies: map[string]*networkingv1.NetworkPolicy{key: policy}})
}

// declare sets a policy of the namespace "default" by its spec.
func (c *policed) declare(key, spec string) {
	policy := &networkingv1.NetworkPolicy{ObjectMeta: metav1.ObjectMeta{Namespace: "default"}}
	must.Do(yaml.UnmarshalStrict([]byte(spec), &policy.Spec))
	c.setPolicy(key, policy)
}

func (c *policed) setNamespace(name string, labels map[string]string) {
	labels[corev1.LabelMetadataName], c.namespaces[name] = name, labels
	c.tell(isolation.Update{Namespaces: map[string]*proto.Namespace{name: {Name: name, Labels: labels}}})
}

func (c *policed) add(n *node, name string, object *corev1.Pod) *member {
	n.call("ApplyPolicies", isolation.Update{Pods: map[string]*corev1.Pod{name: object}}, nil)
	m := &member{n.attachIn(object.Namespace, name), object}
	c.members[name] = m
	c.tell(isolation.Update{Members: map[string]*proto.Member{name: m.row()}})
	return m
}

func (n *node) attachIn(namespace, name string) *pod {
	var got Attached
	n.call("Attach", network.Pod{UID: name, Namespace: namespace}, &got)
	return &pod{&host{t: n.t, name: name, ip: got.IP, path: got.Path}, n}
}

func withApp(app string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Labels: map[string]string{"app": app}}}
}

// runApp returns a pod that is labelled with its name, and serves on port 8080.
func (c *policed) runApp(n *node, name string) *member {
	m := c.add(n, name, withApp(name))
	m.serve(":8080")
	return m
}

func (c *policed) relabel(m *member, labels map[string]string) {
	m.object.Labels = labels
	m.node.call("ApplyPolicies", isolation.Update{Pods: map[string]*corev1.Pod{m.name: m.object}}, nil)
	c.tell(isolation.Update{Members: map[string]*proto.Member{m.name: m.row()}})
}

func (c *policed) remove(m *member) {
	delete(c.members, m.name)
	m.node.call("Detach", m.name, nil)
	c.tell(isolation.Update{Members: map[string]*proto.Member{m.name: nil}, Pods: map[string]*corev1.Pod{m.name: nil}})
}

func (h *host) isKeptFrom(address string) {
	h.t.Helper()
	for _, transport := range transports {
		if got, err := h.try(transport, address, silence); err == nil {
			h.t.Errorf("%s reached %s over %s", h.name, got.server, transport)
		}
	}
}

const (
	denyAll     = `{policyTypes: [Ingress, Egress]}`
	friendsOnly = `{policyTypes: [Ingress], ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]}`
)

func TestRepliesPassAndThePolicyTableGoesWithTheLastPolicy(t *testing.T) {
	c := newPoliced(t, 3)
	server, friend := c.runApp(c.nodes[0], "server"), c.runApp(c.nodes[2], "friend")
	c.set(web(server.pod))
	c.declare("deny", denyAll)
	c.declare("in", friendsOnly)
	friend.isKeptFrom(server.at(8080))
	c.declare("out", `{podSelector: {matchLabels: {app: friend}}, policyTypes: [Egress], egress: [{}]}`)
	for _, client := range []*host{friend.host, server.host} {
		client.reaches("10.96.0.80:80", server.host, anyone)
	}
	server.node.reaches(server.at(8080), server.host, anyone)
	if !friend.isRefused("udp", server.at(1)) {
		t.Error("an ICMP error did not come back")
	}
	server.isKeptFrom(friend.at(8080))
	for key := range c.policies {
		c.setPolicy(key, nil)
	}
	server.reaches(friend.at(8080), friend.host, server.ip)
	if tables := server.node.sh("nft list tables"); strings.Contains(tables, "policy") {
		t.Errorf("with no policy, the node has:\n%s", tables)
	}
}

func TestAConnectionEndsWithItsRight(t *testing.T) {
	c := newPoliced(t, 2)
	c.declare("in", friendsOnly)
	server, friend := c.runApp(c.nodes[0], "server"), c.runApp(c.nodes[1], "friend")
	conn := must.Get(friend.dial("udp", server.at(8080), deadline))
	defer conn.Close()
	must.Get(exchange(conn, deadline))
	c.relabel(friend, nil)
	if _, err := exchange(conn, silence); err == nil {
		t.Error("the flow went on")
	}
}

func TestPoliciesOutliveTheAgentAndTampering(t *testing.T) {
	c := newPoliced(t, 2)
	n := c.nodes[0]
	c.declare("in", friendsOnly)
	server, friend, stranger, deleted := c.runApp(n, "server"), c.runApp(c.nodes[1], "friend"), c.runApp(c.nodes[1], "stranger"), c.runApp(n, "deleted")
	holds := func() {
		t.Helper()
		friend.reaches(server.at(8080), server.host, friend.ip)
		stranger.isKeptFrom(server.at(8080))
	}
	n.kill()
	holds()
	delete(c.members, deleted.name)
	n.start()
	holds()
	n.call("ApplyPolicies", c.rows(n), nil)
	holds()
	friend.isKeptFrom(deleted.at(8080))
	for _, tampering := range []string{"flush ruleset", "flush map ip coracle-policy ingress", "insert rule ip coracle-policy to-pod accept"} {
		n.sh("nft %s", tampering)
		eventually(t, "repair after "+tampering, func() bool { return friend.answers(server.at(8080)) && !stranger.answers(server.at(8080)) })
		holds()
	}
}

func TestANewPodIsIsolatedBeforeTheServerKnowsItsAddress(t *testing.T) {
	c := newPoliced(t, 1)
	n := c.nodes[0]
	c.declare("in", friendsOnly)
	n.call("ApplyPolicies", isolation.Update{Pods: map[string]*corev1.Pod{"server": withApp("server"), "friend": withApp("friend"), "stranger": withApp("stranger")}}, nil)
	server := n.run("server")
	n.attach("friend").reaches(server.at(8080), server.host, anyone)
	n.attach("stranger").isKeptFrom(server.at(8080))
}

func TestAnAddressIsNotReusedWhileItIsTrusted(t *testing.T) {
	c := newPoliced(t, 1)
	n := c.nodes[0]
	c.declare("in", friendsOnly)
	claims := map[string]*proto.Member{}
	for last := 2; last < 254; last++ {
		claims[fmt.Sprint(last)] = &proto.Member{Namespace: "default", Ip: fmt.Sprint("10.244.1.", last)}
	}
	delete(claims, "77")
	c.tell(isolation.Update{Members: claims})
	if p := n.attach("new"); p.ip.String() != "10.244.1.77" {
		t.Errorf("the pod got %s, which is another's", p.ip)
	}
}

func TestAFriendsAddressCannotBeBorrowed(t *testing.T) {
	c := newPoliced(t, 2)
	n := c.nodes[0]
	c.declare("in", friendsOnly)
	server, friend, stranger := c.runApp(n, "server"), c.runApp(n, "friend"), c.runApp(c.nodes[1], "stranger")
	n.sh("echo 0 >/proc/sys/net/ipv4/conf/all/rp_filter; echo 0 >/proc/sys/net/ipv4/conf/eth0/rp_filter")
	c.router.sh("ip route add %s via %s", n.podRange(), n.ip)
	var inbox net.PacketConn
	server.do(func() { inbox = must.Get(net.ListenPacket("udp4", ":9000")) })
	defer inbox.Close()
	for _, h := range []*host{stranger.host, c.router, friend.host} {
		h.sh("ip addr replace %s/32 dev lo", friend.ip)
		h.do(func() {
			conn := must.Get(net.DialUDP("udp4", &net.UDPAddr{IP: friend.ip.AsSlice()}, &net.UDPAddr{IP: server.ip.AsSlice(), Port: 9000}))
			defer conn.Close()
			must.Get(conn.Write([]byte(h.name)))
		})
	}
	got := make([]byte, 100)
	must.Do(inbox.SetDeadline(time.Now().Add(deadline)))
	if size, _, err := inbox.ReadFrom(got); err != nil || string(got[:size]) != friend.name {
		t.Errorf("the first packet is from %q: %v", got[:size], err)
	}
}

func TestKubeDNSRuleReachesEveryNameserver(t *testing.T) {
	c := newPoliced(t, 2)
	client := c.runApp(c.nodes[0], "client")
	c.set(web(client.pod))
	resolves := func(transport, nameserver string, patience time.Duration) bool {
		conn, err := client.dial(transport, nameserver+":53", patience)
		if err != nil {
			return false
		}
		defer conn.Close()
		reply, _, err := (&dns.Client{Timeout: patience}).ExchangeWithConn(new(dns.Msg).SetQuestion("web.default.svc.cluster.local.", dns.TypeA), &dns.Conn{Conn: conn})
		return err == nil && len(reply.Answer) == 1
	}
	everyWay := func(want bool, patience time.Duration) {
		t.Helper()
		for _, transport := range transports {
			for _, nameserver := range []string{"10.96.0.10", "10.244.1.254"} {
				if resolves(transport, nameserver, patience) != want {
					t.Errorf("%s over %s: want an answer: %v", nameserver, transport, want)
				}
			}
		}
	}
	c.declare("deny", denyAll)
	everyWay(false, silence)
	c.declare("dns", `{policyTypes: [Egress], egress: [{ports: [{protocol: UDP, port: 53}, {protocol: TCP, port: dns-tcp}],
  to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]}`)
	everyWay(true, deadline)
	client.node.kill()
	everyWay(true, deadline)
}
