package network_test

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"coracle/internal/must"
	"coracle/proto"
)

const firstNameserver, secondNameserver = "10.96.0.10:53", "10.244.1.254:53"

// lookUp returns the first address of a name, or the name of the reply's code.
func (h *host) lookUp(transport, server, name string) string {
	h.t.Helper()
	conn := &dns.Conn{Conn: must.Get(h.dial(transport, server, deadline))}
	defer conn.Close()
	must.Do(conn.SetDeadline(time.Now().Add(deadline)))
	must.Do(conn.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)))
	reply, err := conn.ReadMsg()
	if err != nil {
		h.t.Fatalf("%s asks %s %s for %s: %v", h.name, transport, server, name, err)
	}
	if len(reply.Answer) == 0 {
		return dns.RcodeToString[reply.Rcode]
	}
	return dns.Field(reply.Answer[0], 1)
}

func (h *host) resolves(server, name, want string) {
	h.t.Helper()
	for _, transport := range transports {
		if got := h.lookUp(transport, server, name); got != want {
			h.t.Errorf("%s asks %s %s for %s: got %s, want %s", h.name, transport, server, name, got, want)
		}
	}
}

// serveStub stands where systemd-resolved does, and knows only example.com.
func (n *node) serveStub() {
	handler := dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetRcode(query, dns.RcodeNameError)
		if query.Question[0].Name == "example.com." {
			reply.Rcode, reply.Answer = dns.RcodeSuccess, []dns.RR{must.Get(dns.NewRR("example.com. A 192.0.2.1"))}
		}
		_ = w.WriteMsg(reply)
	})
	n.do(func() {
		packets, streams := must.Get(net.ListenPacket("udp", "127.0.0.53:53")), must.Get(net.Listen("tcp", "127.0.0.53:53"))
		n.t.Cleanup(func() {
			packets.Close()
			streams.Close()
		})
		go func() { _ = dns.ActivateAndServe(nil, packets, handler) }()
		go func() { _ = dns.ActivateAndServe(streams, nil, handler) }()
	})
}

func TestNames(t *testing.T) {
	c := newCluster(t, 1)
	n := c.nodes[0]
	n.serveStub()
	client, member := n.attach("client"), n.attach("web-0")
	c.set(web())
	for _, from := range []*host{client.host, n.host} {
		for _, server := range []string{firstNameserver, secondNameserver} {
			from.resolves(server, "web.default.svc.cluster.local.", "10.96.0.80")
			from.resolves(server, "example.com.", "192.0.2.1")
		}
	}
	c.routeServicesBy(n)
	c.router.resolves(firstNameserver, "example.com.", "REFUSED")

	client.resolves(firstNameserver, "web-0.nginx.", "NXDOMAIN")
	headless := &proto.Service{Namespace: "default", Name: "nginx", Endpoints: endpoints(member)}
	c.set(headless)
	client.resolves(firstNameserver, "web-0.nginx.", member.ip.String())
	n.resolves(firstNameserver, "web-0.nginx.", "NXDOMAIN")
	headless.Endpoints[0].Terminating = true
	c.set(headless)
	client.resolves(firstNameserver, "web-0.nginx.", "NXDOMAIN")

	delete(c.services, "web")
	n.inform()
	client.resolves(firstNameserver, "web.default.svc.cluster.local.", "NXDOMAIN")
}

func TestOtherNodesAnswerWhileTheAgentIsDown(t *testing.T) {
	c := newCluster(t, 3)
	n := c.nodes[0]
	client := n.attach("client")
	c.set(web())
	must.Do(n.process.Process.Signal(syscall.SIGSTOP))
	client.resolves(secondNameserver, "web.default.svc.cluster.local.", "10.96.0.80")
	n.kill()
	for range 10 {
		client.resolves(firstNameserver, "web.default.svc.cluster.local.", "10.96.0.80")
	}
	n.resolves(secondNameserver, "web.default.svc.cluster.local.", "10.96.0.80")
	n.start()
	// Only a pod's own node knows its namespace.
	client.resolves(firstNameserver, "web.", "10.96.0.80")
}

// Like glibc, each client sends A and AAAA together from a new port. None tries
// again, so one lost packet, which would cost a real client 5 s, fails the test.
func TestNoneOfAHundredThousandLookUpsIsLost(t *testing.T) {
	c := newCluster(t, 2)
	n := c.nodes[0]
	client := n.attach("client")
	c.set(web())
	t.Log("the slowest of 100,000 took", client.lookUpInParallel(100_000))
	// Now they are translated, which is where Kubernetes' conntrack race lies.
	n.kill()
	t.Log("with the agent dead, the slowest of 10,000 took", client.lookUpInParallel(10_000))
}

func (h *host) lookUpInParallel(count int) (slowest time.Duration) {
	const clients = 250
	took := make([]time.Duration, count/2)
	var all errgroup.Group
	all.SetLimit(clients)
	h.do(func() {
		for i := range took {
			conn := &dns.Conn{Conn: must.Get(net.Dial("udp", firstNameserver))}
			all.Go(func() (err error) {
				defer conn.Close()
				took[i], err = lookUpBoth(conn, "web.default.svc.cluster.local.")
				return err
			})
		}
	})
	if err := all.Wait(); err != nil {
		h.t.Fatal(err)
	}
	return slices.Max(took)
}

func lookUpBoth(conn *dns.Conn, name string) (time.Duration, error) {
	began := time.Now()
	err := errors.Join(conn.SetDeadline(began.Add(deadline)),
		conn.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeA)), conn.WriteMsg(new(dns.Msg).SetQuestion(name, dns.TypeAAAA)))
	for i := 0; i < 2 && err == nil; i++ {
		var reply *dns.Msg
		if reply, err = conn.ReadMsg(); err == nil && (reply.Rcode != dns.RcodeSuccess || (reply.Question[0].Qtype == dns.TypeA) != (len(reply.Answer) == 1)) {
			err = fmt.Errorf("wrong answer: %s", reply)
		}
	}
	return time.Since(began), err
}
