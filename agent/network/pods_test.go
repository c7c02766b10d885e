package network_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"coracle/agent/network"
	"coracle/internal/must"
)

func TestPodsReachEachOtherAndTheOutside(t *testing.T) {
	c := newCluster(t, 3)
	c.router.serve(":8080")
	var pods []*pod
	for i, n := range append(c.nodes, c.nodes[0]) {
		pods = append(pods, n.run(fmt.Sprint("pod", i)))
	}
	for _, to := range pods {
		for _, from := range pods {
			from.reaches(to.at(8080), to.host, from.ip)
		}
		for _, from := range c.nodes {
			from.reaches(to.at(8080), to.host, from.gateway)
		}
		if got := to.ask("tcp", c.router.at(8080)); got.client != to.node.ip.String() {
			t.Errorf("the outside saw %s as %s, not as its node", to.name, got.client)
		}
	}
	// One route, by any node, leads an outsider to every pod.
	c.router.sh("ip route add 10.244.0.0/16 via %s", c.nodes[0].ip)
	c.router.reaches(pods[0].at(8080), pods[0].host, c.router.ip)
	c.router.reaches(pods[2].at(8080), pods[2].host, anyone)

	routes := c.nodes[0].sh("ip route")
	if !strings.Contains(routes, "10.244.2.0/24 via 192.168.1.2 dev eth0") || !strings.Contains(routes, "10.244.3.0/24 via 10.244.3.1 dev coracle-vxlan") {
		t.Errorf("want node2 direct and node3 by VXLAN:\n%s", routes)
	}
	c.nodes = c.nodes[:1]
	c.nodes[0].inform()
	if left := c.nodes[0].sh("ip route; ip link"); strings.Contains(left, "10.244.2.0") || strings.Contains(left, "vxlan") {
		t.Errorf("the nodes are gone, but not the ways to them:\n%s", left)
	}
}

func TestDownloadsCrossMixedMTUs(t *testing.T) {
	c := newCluster(t, 3)
	// These pods were made for the larger MTU.
	pods := []*pod{c.nodes[0].attach("a"), c.nodes[1].attach("b"), c.nodes[2].attach("c")}
	for _, n := range c.nodes[1:] {
		n.sh("ip link set eth0 mtu 1280")
		eventually(t, "the tunnel's MTU follows", func() bool { return strings.Contains(n.sh("ip link show coracle-vxlan"), "mtu 1230") })
	}
	pods = append(pods, c.nodes[2].attach("d"))
	const size = 10 << 20
	for _, server := range pods {
		var listener net.Listener
		server.do(func() { listener = must.Get(net.Listen("tcp4", ":80")) })
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Write(make([]byte, size))
				conn.Close()
			}
		}()
	}
	// With segmentation offload, an oversized packet would cross a veth regardless.
	for _, p := range pods {
		p.sh("ip link set eth0 gso_max_segs 1")
	}
	for _, client := range pods {
		for _, server := range pods {
			conn := must.Get(client.dial("tcp", server.at(80), deadline))
			must.Do(conn.SetDeadline(time.Now().Add(deadline)))
			if n, err := io.Copy(io.Discard, conn); n != size {
				t.Fatalf("%s got %d bytes from %s: %v", client.name, n, server.name, err)
			}
			conn.Close()
		}
	}
}

func TestAttachAndDetach(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	p := n.run("a")
	if again := n.attach("a"); again.ip != p.ip || again.path != p.path {
		t.Errorf("a second Attach gave %s, the first %s", again.ip, p.ip)
	}
	p.serve("127.0.0.1:81")
	var said string
	if n.call("Read", "a", &said); said != "a 127.0.0.1" {
		t.Errorf("the pod's loopback said %q", said)
	}

	// The pod's sockets keep its namespace alive.
	for _, uid := range []string{"a", "a", "unknown"} {
		n.call("Detach", uid, nil)
	}
	if n.answers(p.at(8080)) {
		t.Error("a detached pod answers")
	}
	if next := n.attach("b"); next.ip == p.ip {
		t.Errorf("%s was reused at once", p.ip)
	}
	eventually(t, "only b's link is left", func() bool { return strings.Count(n.sh("ip link"), "coraclep") == 1 })
	if err := n.agent.Call("Agent.Attach", network.Pod{UID: "../x"}, nil); err == nil {
		t.Error("a path passed for a UID")
	}
}

func TestANodeFillsAndEmpties(t *testing.T) {
	n := newHosts(t, 1).nodes[0]
	n.bits = 25
	n.start()
	const room = 124
	everyPod := func(method string, argument func(uid string) any) {
		done := make(chan *rpc.Call, room)
		for i := range room {
			n.agent.Go(method, argument(fmt.Sprint("pod", i)), nil, done)
		}
		for range room {
			must.Do((<-done).Error)
		}
	}
	everyPod("Agent.Attach", func(uid string) any { return network.Pod{UID: uid} })
	if err := n.agent.Call("Agent.Attach", network.Pod{UID: "extra"}, nil); err == nil || !strings.Contains(err.Error(), "10.244.1.0/25 is in use") {
		t.Errorf("one pod too many got: %v", err)
	}
	// The only free address is now one whose old link lingers.
	old := n.run("pod0")
	n.call("Detach", "pod0", nil)
	n.reaches(old.at(8080), n.run("pod0").host, n.gateway)
	everyPod("Agent.Detach", func(uid string) any { return uid })
	eventually(t, "no pod's link is left", func() bool { return !strings.Contains(n.sh("ip link"), "coraclep") })
}

func TestAPodCannotUseAnotherAddress(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	liar, victim, witness := n.attach("liar"), n.attach("victim"), n.attach("witness")
	n.sh("for f in /proc/sys/net/ipv4/conf/*/rp_filter; do echo 0 >$f; done")
	liar.sh("ip addr add %s/32 dev eth0", victim.ip)
	var inbox net.PacketConn
	witness.do(func() { inbox = must.Get(net.ListenPacket("udp4", ":9")) })
	defer inbox.Close()
	liar.do(func() {
		for _, source := range []*pod{victim, liar} {
			conn := must.Get(net.DialUDP("udp4", &net.UDPAddr{IP: source.ip.AsSlice()}, &net.UDPAddr{IP: witness.ip.AsSlice(), Port: 9}))
			must.Get(conn.Write([]byte(source.name)))
			conn.Close()
		}
	})
	got := make([]byte, 16)
	must.Do(inbox.SetDeadline(time.Now().Add(deadline)))
	if size, _, err := inbox.ReadFrom(got); string(got[:size]) != "liar" {
		t.Errorf("the witness first heard from %q: %v", got[:size], err)
	}
}

func TestACrashAtAnyPointLeaksNothing(t *testing.T) {
	n := newCluster(t, 1).nodes[0]
	random := rand.New(rand.NewPCG(1, 2))
	const pods = 12
	var survivors []network.Attachment
	for range 8 {
		done := make(chan *rpc.Call, pods)
		for i := range pods {
			if uid := fmt.Sprint("pod", i); random.IntN(3) == 0 {
				n.agent.Go("Agent.Detach", uid, nil, done)
			} else {
				n.agent.Go("Agent.Attach", network.Pod{UID: uid}, nil, done)
			}
		}
		for range 1 + random.IntN(pods-1) {
			<-done
		}
		n.kill()
		n.start()
		n.call("Attachments", struct{}{}, &survivors)
		state := n.sh("ip link; ip route")
		files := must.Get(os.ReadDir(filepath.Join(n.runDir(), "network")))
		// Each pod has a link and a route, a record and a pin.
		if strings.Count(state, "coraclep") != 2*len(survivors) || len(files) != 2*len(survivors) {
			t.Fatalf("%d pods have the files %v and:\n%s", len(survivors), files, state)
		}
		for _, a := range survivors {
			if p := n.attach(a.UID); p.ip != a.IP || !n.isRefused("tcp", p.at(1)) {
				t.Fatalf("%s was adopted without a working %s", a.UID, a.IP)
			}
		}
	}
}

func TestRefusesToStart(t *testing.T) {
	n := newHosts(t, 1).nodes[0]
	refused := func(words ...string) {
		t.Helper()
		err := n.launch()
		n.kill()
		for _, word := range words {
			if err == nil || !strings.Contains(err.Error(), word) || strings.Contains(err.Error(), "\n") {
				t.Errorf("want one line with %q, got: %v", word, err)
			}
		}
	}
	for route, ours := range map[string]string{"10.244.7.0/24": "pod range 10.244.0.0/16", "10.96.0.0/12": "Service range 10.96.0.0/16"} {
		n.sh("ip route add %s dev eth0", route)
		refused(ours, route+" dev eth0")
		n.sh("ip route del %s", route)
	}
	n.serve(":53")
	refused("10.96.0.10:53", "address already in use")
}
