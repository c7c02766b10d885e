package network_test

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"coracle/agent/network"
	"coracle/internal/must"
)

// GateCall is the argument of Agent.Gate.
type GateCall struct {
	Verb, Pod string
	Ticket    uint32
	Lease     time.Duration
}

func (a *Agent) Gate(call GateCall, _ *struct{}) error {
	switch f := a.network.Fencing(); call.Verb {
	case "install":
		return f.InstallGate(call.Pod, call.Lease)
	case "remove":
		return f.RemoveGate(call.Pod)
	case "start":
		return f.StartTimeout(call.Pod, call.Ticket, call.Lease)
	case "point":
		return f.PointGate(call.Pod, call.Ticket)
	default:
		return f.ShutGate(call.Pod)
	}
}

func (a *Agent) Gates(_ struct{}, got *map[string]bool) error {
	*got = a.network.Fencing().Gates()
	return nil
}

func (a *Agent) DropFrom(addresses []string, _ *struct{}) error {
	return a.network.Fencing().DropFrom(addresses)
}

func (n *node) attachGated(name string) *pod {
	n.t.Helper()
	var got Attached
	n.call("Attach", network.Pod{UID: name, Namespace: "default", Gated: true}, &got)
	return &pod{&host{t: n.t, name: name, ip: got.IP, path: got.Path}, n}
}

func (p *pod) gate(verb string, ticket uint32, lease time.Duration) {
	p.t.Helper()
	p.node.call("Gate", GateCall{verb, p.name, ticket, lease}, nil)
}

func (p *pod) isOpen() {
	p.t.Helper()
	p.reaches(p.node.cluster.router.at(8080), p.node.cluster.router, anyone)
	p.node.reaches(p.at(8080), p.host, anyone)
}

// isShut also tries one-way traffic, which is all that an old copy needs to do harm.
func (p *pod) isShut(when string) {
	p.t.Helper()
	before := p.node.count("Udp", "NoPorts")
	conn := must.Get(p.dial("udp", p.node.at(9), deadline))
	defer conn.Close()
	_, _ = conn.Write([]byte("?"))
	if p.node.answers(p.at(8080)) || p.answers(p.node.cluster.router.at(8080)) || p.node.count("Udp", "NoPorts") != before {
		p.t.Fatalf("packets pass %s", when)
	}
	p.reaches("127.0.0.1:8080", p.host, anyone)
}

// count reads one of the kernel's counters.
func (h *host) count(protocol, counter string) string {
	return strings.TrimSpace(h.sh(`awk '$1 == "%s:" { if (at) print $at; for (i = 2; i <= NF; i++) if ($i == "%s") at = i }' /proc/net/snmp`, protocol, counter))
}

func gatedPod(t *testing.T) *pod {
	c := newCluster(t, 1)
	c.router.serve(":8080")
	p := c.nodes[0].attachGated("fenced")
	p.serve(":8080")
	return p
}

func TestAGateOpensOnlyForATicketThatRuns(t *testing.T) {
	p := gatedPod(t)
	p.isShut("through a new gate")
	p.gate("start", 1, time.Hour)
	p.isShut("before the grant")
	p.gate("point", 1, 0)
	p.isOpen()
	if listing := p.sh("nft list ruleset"); !strings.Contains(listing, "@tickets accept") || !strings.Contains(listing, "0x00000001 timeout 1h") {
		t.Errorf("nft does not show the open gate:\n%s", listing)
	}
	p.gate("shut", 0, 0)
	p.isShut("through a gate that was shut")

	p.gate("start", 2, 50*time.Millisecond)
	eventually(t, "the timeout ends", func() bool { return !strings.Contains(p.sh("nft list set inet coracle-fence tickets"), "0x00000002") })
	p.gate("point", 2, 0)
	p.isShut("after a late grant")
}

func TestAGateShutsWithTheAgentDead(t *testing.T) {
	p := gatedPod(t)
	p.gate("start", 1, time.Hour)
	p.gate("point", 1, 0)
	flow := must.Get(p.dial("udp", p.node.cluster.router.at(8080), deadline))
	defer flow.Close()
	must.Get(exchange(flow, deadline))
	p.gate("start", 2, time.Second)
	p.gate("point", 2, 0)
	p.node.kill()
	eventually(t, "even an established flow stops", func() bool {
		_, err := exchange(flow, deadline)
		return err != nil
	})
	p.node.sh("nft flush ruleset")
	p.isShut("after the lease")

	p.node.start()
	p.isShut("under a new agent")
	p.gate("start", 3, time.Hour)
	p.gate("point", 3, 0)
	p.isOpen()
}

func TestAGateIsThereBeforeTheLink(t *testing.T) {
	n := newHosts(t, 1).nodes[0]
	n.bits = 28
	n.start()
	var sender net.PacketConn
	n.do(func() { sender = must.Get(net.ListenPacket("udp4", ":0")) })
	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	defer sender.Close()
	defer flood.Wait()
	defer stop()
	flood.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			_, _ = sender.WriteTo(nil, net.UDPAddrFromAddrPort(netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 244, 1, byte(2 + i%12)}), 9)))
		}
	})
	control := n.attach("control")
	eventually(t, "the flood reaches a pod with no gate", func() bool { return control.count("Ip", "InDelivers") != "0" })
	for i := range 10 {
		p := n.attachGated(fmt.Sprint("fenced", i))
		eventually(t, "the flood reaches the gate", func() bool { return p.count("Ip", "InReceives") != "0" })
		if passed := p.count("Ip", "InDelivers"); passed != "0" {
			t.Fatalf("%s packets came before the gate", passed)
		}
		n.call("Detach", p.name, nil)
	}
}

func TestARunningPodGainsAndLosesAGate(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	c.router.serve(":8080")
	p := n.run("adopted")
	gatedAfterRestart := func() bool {
		n.kill()
		n.start()
		var gates map[string]bool
		n.call("Gates", struct{}{}, &gates)
		return gates[p.name]
	}
	p.gate("install", 0, time.Hour)
	p.isOpen()
	if !gatedAfterRestart() {
		t.Error("a new agent overlooks the gate")
	}
	p.gate("shut", 0, 0)
	p.isShut("through an adopted pod's gate")
	p.gate("remove", 0, 0)
	p.isOpen()
	if gatedAfterRestart() {
		t.Error("a new agent sees a gate that is gone")
	}
}

func TestNodesDropAFencedAddress(t *testing.T) {
	c := newCluster(t, 3)
	n := c.nodes[0]
	server, neighbour := n.run("server"), c.nodes[1].attach("neighbour")
	near, far := c.nodes[1].attach("near"), c.nodes[2].attach("far")
	n.call("DropFrom", []string{near.ip.String(), far.ip.String(), c.nodes[1].ip.String(), "nonsense"}, nil)
	dropped := func() bool { return !near.answers(server.at(8080)) && !far.answers(server.at(8080)) }
	if !dropped() {
		t.Error("a fenced pod's packets pass")
	}
	neighbour.reaches(server.at(8080), server.host, neighbour.ip)
	n.sh("nft flush ruleset")
	eventually(t, "the drops are put back", dropped)
	n.call("DropFrom", []string{}, nil)
	near.reaches(server.at(8080), server.host, near.ip)
	far.reaches(server.at(8080), server.host, far.ip)
}
