package network_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"coracle/agent/network"
	"coracle/internal/must"
	"coracle/proto"
)

const (
	clusterIP  = "10.96.0.80:80"
	externalIP = "203.0.113.80:80"
)

func (c *cluster) routeServicesBy(n *node) {
	c.router.sh("ip route replace 10.96.0.0/16 via %[1]s; ip route replace 203.0.113.0/24 via %[1]s", n.ip)
}

func TestEveryClientReachesEveryAddress(t *testing.T) {
	c := newCluster(t, 3)
	server := c.nodes[0].run("server")
	// A load balancer's addresses are nodes' own, or else the cluster IP.
	s := web(server)
	s.ExternalIps = append(s.ExternalIps, c.nodes[1].ip.String(), s.ClusterIp)
	c.set(s)
	addresses := []string{clusterIP, externalIP, c.nodes[1].at(80)}
	clients := []*host{c.router, server.host}
	for _, n := range c.nodes {
		client := n.attach("client-" + n.name)
		client.reaches(clusterIP, server.host, client.ip)
		n.reaches("127.0.0.1:30080", server.host, anyone)
		addresses, clients = append(addresses, n.at(30080)), append(clients, n.host, client.host)
	}
	c.routeServicesBy(c.nodes[1])
	fromEverywhere := func(to *host) {
		t.Helper()
		for _, client := range clients {
			for _, address := range addresses {
				client.reaches(address, to, anyone)
			}
		}
	}
	fromEverywhere(server.host)

	// An endpoint may be on a host's network, and that host need not be a node.
	for _, h := range []*host{c.nodes[2].host, c.router} {
		h.serve(h.at(8080))
		s.Endpoints[0].Ip = h.ip.String()
		c.set(s)
		fromEverywhere(h)
	}
}

func TestWorksWithNoDefaultRoute(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	n.sh("ip route del default")
	server := n.run("server")
	c.set(web(server))
	n.reaches(clusterIP, server.host, n.gateway)
	server.reaches(clusterIP, server.host, n.gateway)
}

func TestEndpointsComeAndGo(t *testing.T) {
	c := newCluster(t, 2)
	n := c.nodes[0]
	client, a, b, d := n.attach("client"), n.run("a"), n.run("b"), c.nodes[1].run("d")
	for _, pods := range [][]*pod{{a}, {a, b, d}, {b, d}, {d}} {
		c.set(web(pods...))
		client.spreads(clusterIP, pods...)
	}

	s := web(a, b)
	s.Endpoints[0].Terminating = true
	c.set(s)
	client.spreads(clusterIP, b)
	s.Endpoints[1].Terminating = true
	c.set(s)
	client.spreads(clusterIP, a, b)

	c.set(web())
	for from, addresses := range map[*host][]string{client.host: {clusterIP, "10.96.0.80:81"}, n.host: {clusterIP, externalIP}, c.router: {n.at(30080)}} {
		for _, address := range addresses {
			for _, transport := range transports {
				if !from.isRefused(transport, address) {
					t.Errorf("%s to %s %s was not refused", from.name, transport, address)
				}
			}
		}
	}

	// Once the Service is gone, its node port is the host's again.
	c.update("web", nil)
	n.serve(":30080")
	c.router.reaches(n.at(30080), n.host, anyone)
}

func TestSCTPIsTranslated(t *testing.T) {
	c := newCluster(t, 1)
	client, server := c.nodes[0].attach("client"), c.nodes[0].attach("server")
	c.set(web(server))
	// Raw sockets, as not every kernel has SCTP sockets.
	c.nodes[0].sh("echo 0 >/proc/sys/net/netfilter/nf_conntrack_checksum")
	var inbox net.PacketConn
	server.do(func() { inbox = must.Get(net.ListenPacket("ip4:132", "0.0.0.0")) })
	defer inbox.Close()
	conn := must.Get(client.dial("ip4:132", "10.96.0.80", deadline))
	defer conn.Close()
	header := []byte{0x30, 0x39, 0, 80, 0, 0, 0, 0, 0, 0, 0, 0}
	initChunk := []byte{1, 0, 0, 20, 0, 0, 0, 7, 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1}
	must.Get(conn.Write(append(header, initChunk...)))
	got := make([]byte, 100)
	must.Do(inbox.SetDeadline(time.Now().Add(deadline)))
	if _, _, err := inbox.ReadFrom(got); err != nil || int(got[2])<<8|int(got[3]) != 8080 {
		t.Errorf("want a packet for port 8080, got %v: %v", got[:12], err)
	}
}

func TestTrafficPolicies(t *testing.T) {
	c := newCluster(t, 3)
	a, b, client := c.nodes[0].run("a"), c.nodes[1].run("b"), c.nodes[2].attach("client")
	s := web(a, b)
	s.ExternalLocal, s.HealthCheckNodePort = true, 31000
	c.set(s)
	c.routeServicesBy(a.node)
	for _, address := range []string{a.node.at(30080), externalIP} {
		c.router.spreads(address, a)
		c.router.reaches(address, a.host, c.router.ip)
	}
	if !c.router.isRefused("tcp", client.node.at(30080)) {
		t.Error("a node with no endpoint did not refuse an outside client")
	}
	// The policy does not bind the node's own clients.
	client.spreads(externalIP, a, b)
	client.node.spreads(client.node.at(30080), a, b)

	for n, want := range map[*node]string{a.node: `(?s) 200 .*"localEndpoints":1`, client.node: `(?s) 503 .*"localEndpoints":0`} {
		conn := must.Get(c.router.dial("tcp", n.at(31000), deadline))
		must.Get(io.WriteString(conn, "GET /healthz HTTP/1.0\r\n\r\n"))
		if got := must.Get(io.ReadAll(conn)); !regexp.MustCompile(want).Match(got) {
			t.Errorf("%s's health check said:\n%s", n.name, got)
		}
		conn.Close()
	}

	s = web(a, b)
	s.InternalLocal = true
	c.set(s)
	b.spreads(clusterIP, b)
	c.router.spreads(a.node.at(30080), a, b)
	if !client.isRefused("tcp", clusterIP) || !c.router.isRefused("tcp", a.node.at(31000)) {
		t.Error("want the cluster IP refused on a node with no endpoint, and the health check closed")
	}
}

func TestSourceRanges(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	s := web(n.run("a"))
	c.routeServicesBy(n)
	for _, step := range []struct {
		ranges   []string
		admitted bool
	}{
		{[]string{"192.168.2.0/24"}, false},
		{[]string{"192.168.2.0/24", "192.168.0.0/16", "192.168.1.254/32"}, true},
		{[]string{"2001:db8::/32"}, false},
		{[]string{"0.0.0.0/0"}, true},
	} {
		s.SourceRanges = step.ranges
		c.set(s)
		if step.admitted {
			c.router.ask("tcp", externalIP)
		} else if c.router.answers(externalIP) {
			t.Errorf("%v admitted %s", step.ranges, c.router.ip)
		}
		c.router.ask("tcp", n.at(30080))
	}
}

func TestSessionAffinity(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	client, pods := n.attach("client"), []*pod{n.run("a"), n.run("b"), n.run("c"), n.run("d")}
	set := func(seconds int32) {
		s := web(pods...)
		s.AffinitySeconds = seconds
		c.set(s)
	}
	for from, address := range map[*host]string{client.host: clusterIP, c.router: n.at(30080)} {
		stuck := func() *pod {
			name := from.ask("tcp", address).server
			i := slices.IndexFunc(pods, func(p *pod) bool { return p.name == name })
			if i < 0 {
				t.Fatalf("%s still reaches %s", from.name, name)
			}
			from.spreads(address, pods[i])
			return pods[i]
		}
		set(10800)
		chosen := stuck()
		n.kill()
		n.start()
		from.spreads(address, chosen)
		pods = slices.DeleteFunc(pods, func(p *pod) bool { return p == chosen })
		set(10800)
		stuck()
	}
	set(0)
	client.spreads(clusterIP, pods...)

	set(1)
	client.ask("tcp", clusterIP)
	eventually(t, "the affinity runs out", func() bool { return !strings.Contains(n.sh("nft list map ip coracle clients"), client.ip.String()) })
}

func TestHostPorts(t *testing.T) {
	c := newCluster(t, 2)
	n := c.nodes[0]
	p := n.run("a",
		network.HostPort{Protocol: "TCP", HostPort: 8000, ContainerPort: 8080},
		network.HostPort{Protocol: "UDP", HostPort: 8000, ContainerPort: 8080},
		network.HostPort{Protocol: "TCP", HostIP: "127.0.0.1", HostPort: 8001, ContainerPort: 8080})
	n.kill()
	n.start()
	c.router.reaches(n.at(8000), p.host, c.router.ip)
	for _, client := range []*host{p.host, n.host, n.attach("near").host, c.nodes[1].attach("far").host} {
		client.reaches(n.at(8000), p.host, anyone)
	}
	n.ask("tcp", "127.0.0.1:8001")
	if !c.router.isRefused("tcp", n.at(8001)) || !p.isRefused("tcp", c.nodes[1].at(8000)) {
		t.Error("a host port answers on an address that is not its own")
	}
	n.call("Detach", "a", nil)
	if !c.router.isRefused("tcp", n.at(8000)) {
		t.Error("the host port outlived its pod")
	}
}

func TestTheHostsLoopbackStaysPrivate(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	n.serve("127.0.0.2:8080")
	c.router.sh(`echo 1 >/proc/sys/net/ipv4/conf/all/route_localnet
		ip route add table local 127.0.0.2/32 via %s src %s`, n.ip, c.router.ip)
	if c.router.answers("127.0.0.2:8080") {
		t.Error("a neighbour reached the node's loopback")
	}
}

func TestAUDPFlowFollowsItsService(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	var flows []net.Conn
	for from, address := range map[*host]string{n.attach("client").host: clusterIP, c.router: n.at(30080), n.host: n.at(8000)} {
		conn := must.Get(from.dial("udp", address, deadline))
		defer conn.Close()
		// This leaves an untranslated flow behind, where nothing refuses it.
		_, _ = exchange(conn, silence)
		flows = append(flows, conn)
	}
	for _, name := range []string{"a", "b", "c"} {
		c.set(web(n.run(name, network.HostPort{Protocol: "UDP", HostPort: 8000, ContainerPort: 8080})))
		for _, conn := range flows {
			eventually(t, fmt.Sprint(conn.RemoteAddr(), " leads to ", name), func() bool {
				got, _ := exchange(conn, silence)
				return got.server == name
			})
		}
		n.call("Detach", name, nil)
		if name == "b" {
			c.set(web())
		}
	}
}

// listing returns the table's lines and elements, in an order that does not depend on its history.
func (n *node) listing() []string {
	words := strings.FieldsFunc(n.sh("nft list table ip coracle"), func(r rune) bool { return strings.ContainsRune(",{}\n\t", r) })
	for i := range words {
		words[i] = strings.TrimSpace(words[i])
	}
	slices.Sort(words)
	return slices.DeleteFunc(words, func(word string) bool { return word == "" })
}

func (n *node) tableHandle() string {
	return n.sh("nft -a -t list table ip coracle | grep '^table'")
}

func TestChangesByElementEqualARewrite(t *testing.T) {
	c := newCluster(t, 1)
	n, random := c.nodes[0], rand.New(rand.NewPCG(3, 4))
	for range 4 {
		handle := n.tableHandle()
		for range 40 {
			i := random.IntN(6)
			s := web()
			s.Name, s.ClusterIp = fmt.Sprint("s", i), fmt.Sprint("10.96.1.", i)
			s.InternalLocal, s.ExternalLocal, s.AffinitySeconds = random.IntN(2) == 0, random.IntN(2) == 0, 60*random.Int32N(3)
			for range random.IntN(3) {
				s.SourceRanges = append(s.SourceRanges, fmt.Sprintf("172.16.%d.0/%d", random.IntN(4), 22+random.IntN(3)))
			}
			for range random.IntN(7) {
				s.Endpoints = append(s.Endpoints, &proto.Endpoint{
					Ip: fmt.Sprint("10.244.1.", 2+random.IntN(8)), Node: fmt.Sprint("node", 1+random.IntN(2)),
					Ports: []*proto.TargetPort{{Name: "tcp", Port: 8080}, {Name: "udp", Port: 53 * random.Int32N(2)}}, Terminating: random.IntN(4) == 0,
				})
			}
			if random.IntN(5) == 0 {
				c.update(s.Name, nil)
			} else {
				c.set(s)
			}
		}
		if n.tableHandle() != handle {
			t.Fatal("a change rewrote the whole table")
		}
		amended := n.listing()
		n.kill()
		n.start()
		if diff := cmp.Diff(amended, n.listing()); diff != "" {
			t.Fatalf("amended (-) and rewritten (+) tables differ:\n%s", diff)
		}
	}
}

func TestFiveThousandServices(t *testing.T) {
	c := newHosts(t, 1)
	n := c.nodes[0]
	must.Do(n.launch())
	a, b := n.run("a"), n.run("b")
	for i := range 5000 {
		name := fmt.Sprint("s", i)
		c.services[name] = &proto.Service{
			Namespace: "default", Name: name, ClusterIp: fmt.Sprintf("10.96.%d.%d", 1+i/250, i%250),
			Ports: []*proto.ServicePort{{Name: "tcp", Protocol: "TCP", Port: 80}}, Endpoints: endpoints(a, b),
		}
	}
	n.inform()
	n.spreads("10.96.20.249:80", a, b)
	c.services["s4999"].Endpoints = endpoints(b)
	c.set(c.services["s4999"])
	n.spreads("10.96.20.249:80", b)
	n.spreads("10.96.1.0:80", a, b)
}
