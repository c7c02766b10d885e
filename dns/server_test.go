package dns

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ip = netip.MustParseAddr

func exampleZone() *Zone {
	zone := NewZone("cluster.local", netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("10.96.0.0/16"))
	http, target := []Port{{"http", "TCP", 80}}, []Port{{Name: "http", Number: 8080}}
	for _, s := range []*Service{
		{Name: "web", ClusterIP: ip("10.96.0.80"), Ports: http, Endpoints: []Endpoint{{IP: ip("10.244.0.9"), Ports: target}}},
		{Name: "nginx", Ports: http, Endpoints: []Endpoint{{ip("10.244.0.2"), "web-0", target}, {ip("10.244.0.3"), "", target}}},
		{Name: "portless", Endpoints: []Endpoint{{IP: ip("10.244.0.4"), Hostname: "db-0"}}},
		{Name: "empty", Ports: http},
		{Name: "inside", ExternalName: "web.default.svc.cluster.local"},
		{Name: "outside", ExternalName: "example.com"},
		{Name: "circle", ExternalName: "circle.default.svc.cluster.local."},
	} {
		s.Namespace = "default"
		zone.Set(s)
	}
	zone.Set(&Service{Namespace: "com", Name: "example", ClusterIP: ip("10.96.0.66")})
	return zone
}

// client asks a running server.
type client map[string]string

func start(t *testing.T, zone *Zone, asker Asker, upstreams ...netip.AddrPort) (client, *Server) {
	server := &Server{
		Zone: zone, Identify: func(netip.Addr) Asker { return asker },
		Forwarder: &Forwarder{Upstreams: func() []netip.AddrPort { return upstreams }},
	}
	if err := server.Listen(netip.MustParseAddrPort("127.0.0.1:0")); err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Run(ctx) }()
	t.Cleanup(func() {
		stop()
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	return client{"udp": server.datagrams[0].LocalAddr().String(), "tcp": server.streams[0].Addr().String()}, server
}

func (c client) send(t *testing.T, transport string, query *dns.Msg) *dns.Msg {
	t.Helper()
	reply, _, err := (&dns.Client{Net: transport, Timeout: 30 * time.Second}).Exchange(query, c[transport])
	if err != nil {
		t.Fatalf("%v: %v", query.Question, err)
	}
	return reply
}

// question reads one like "A web.".
func question(text string) *dns.Msg {
	qtype, name, _ := strings.Cut(text, " ")
	return new(dns.Msg).SetQuestion(name, dns.StringToType[qtype])
}

// summary gives a reply's sorted answers, or else its code and whether it has an SOA.
func summary(reply *dns.Msg) string {
	var words []string
	for _, record := range reply.Answer {
		words = append(words, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	slices.Sort(words)
	if len(words) == 0 {
		words = []string{dns.RcodeToString[reply.Rcode]}
		for _, record := range reply.Ns {
			words = append(words, dns.TypeToString[record.Header().Rrtype])
		}
	}
	return strings.ReplaceAll(strings.Join(words, ", "), ".default.svc.cluster.local.", "@")
}

// expect checks questions and their summaries, in which "@" is the suffix of the namespace "default".
func (c client) expect(t *testing.T, transport string, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		query := question(strings.ReplaceAll(text, "@", ".default.svc.cluster.local."))
		reply := c.send(t, transport, query)
		if got := summary(reply); got != want {
			t.Errorf("%s over %s: got %q, want %q", text, transport, got, want)
		}
		if len(reply.Answer) > 0 && reply.Answer[0].Header().Name != query.Question[0].Name {
			t.Errorf("%s: the answer is for %s", text, reply.Answer[0].Header().Name)
		}
	}
}

var pod = Asker{Namespace: "default", InCluster: true}

func TestRecords(t *testing.T) {
	c, _ := start(t, exampleZone(), pod)
	const missing, empty = "NXDOMAIN, SOA", "NOERROR, SOA"
	for transport := range c {
		c.expect(t, transport, map[string]string{
			"A web@":                           "10.96.0.80",
			"A WeB.Default.SVC.cluster.LOCAL.": "10.96.0.80",
			"AAAA web@":                        empty,
			"A nope@":                          missing,
			"A nginx@":                         "10.244.0.2, 10.244.0.3",
			"A web-0.nginx@":                   "10.244.0.2",
			"A 10-244-0-3.nginx@":              "10.244.0.3",
			"A 10-244-0-9.web@":                "10.244.0.9",
			"A web-1.nginx@":                   missing,
			"A a.web-0.nginx@":                 missing,
			"A empty@":                         missing,
			"A default.svc.cluster.local.":     empty,
			"A nowhere.svc.cluster.local.":     missing,

			"SRV _http._tcp.web@":   "0 100 80 web@",
			"SRV _http._udp.web@":   missing,
			"SRV _tcp.web@":         empty,
			"SRV _http._tcp.nginx@": "0 100 8080 10-244-0-3.nginx@, 0 100 8080 web-0.nginx@",
			"SRV _http._tcp.empty@": missing,
			"SRV portless@":         "0 100 0 db-0.portless@",

			"PTR 80.0.96.10.in-addr.arpa.": "web@",
			"PTR 2.0.244.10.in-addr.arpa.": "web-0.nginx@",
			"PTR 9.9.244.10.in-addr.arpa.": missing,

			"CNAME inside@": "web@",
			"A inside@":     "10.96.0.80, web@",
			"A outside@":    "example.com.",
			"A circle@":     "SERVFAIL",

			"A 10-244-5-6.any.pod.cluster.local.":   "10.244.5.6",
			"A 10-244-5-600.any.pod.cluster.local.": missing,
			"TXT dns-version.cluster.local.":        `"1.1.0"`,
			"AXFR cluster.local.":                   "REFUSED",

			"A web-0.nginx.":         "10.244.0.2",
			"AAAA web-0.nginx.":      empty,
			"A web-0.nginx.default.": "10.244.0.2",
			"A example.com.svc.":     "10.96.0.66",
			// With no upstream, what the zone lacks does not exist.
			"A web-1.nginx.": "NXDOMAIN",
			"A example.com.": "NXDOMAIN",
			"A svc.":         "NXDOMAIN",
			"NS .":           "NXDOMAIN",
		})
	}
	if glue := c.send(t, "udp", question("SRV _http._tcp.nginx.default.svc.cluster.local.")).Extra; len(glue) != 2 {
		t.Errorf("want both targets' addresses, got %v", glue)
	}
}

func TestLargeAnswersAreCutToTheClientsSize(t *testing.T) {
	zone, big := exampleZone(), &Service{Namespace: "default", Name: "big"}
	for i := range 60 {
		big.Endpoints = append(big.Endpoints, Endpoint{IP: netip.AddrFrom4([4]byte{10, 244, 1, byte(i)})})
	}
	zone.Set(big)
	c, _ := start(t, zone, pod)
	if reply := c.send(t, "udp", question("A big.")); !reply.Truncated || len(reply.Answer) == 0 || reply.IsEdns0() != nil {
		t.Errorf("want a part of the answer, marked as cut:\n%v", reply)
	}
	for transport, query := range map[string]*dns.Msg{"tcp": question("A big."), "udp": question("A big.").SetEdns0(1232, false)} {
		if reply := c.send(t, transport, query); reply.Truncated || len(reply.Answer) != 60 {
			t.Errorf("%s: got %d of 60 addresses", transport, len(reply.Answer))
		}
	}
}

func TestOddQueries(t *testing.T) {
	c, _ := start(t, exampleZone(), pod)
	future := question("A web.").SetEdns0(1232, false)
	future.IsEdns0().SetVersion(1)
	if reply := c.send(t, "udp", future); reply.Rcode != dns.RcodeBadVers {
		t.Errorf("EDNS version 1 got code %d", reply.Rcode)
	}
	conn, err := dns.Dial("udp", c["udp"])
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// A header that promises a question, and nothing after it.
	if _, err := conn.Write([]byte{0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0}); err != nil {
		t.Fatal(err)
	}
	if reply, err := conn.ReadMsg(); err != nil || reply.Rcode != dns.RcodeFormatError {
		t.Errorf("a cut-off query got %v, %v", reply, err)
	}
}

func TestNoQueryOfAParallelBurstIsLost(t *testing.T) {
	c, _ := start(t, exampleZone(), pod)
	var group errgroup.Group
	for i := range 500 {
		group.Go(func() error {
			_, _, err := (&dns.Client{Timeout: 30 * time.Second}).Exchange(question([]string{"A web.", "AAAA web."}[i%2]), c["udp"])
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Error(err)
	}
}

// upstream answers every name with 192.0.2.1, or with a code, or, for a code below zero, not at all.
func upstream(t *testing.T, code int32) (netip.AddrPort, *atomic.Int32) {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	rcode := new(atomic.Int32)
	rcode.Store(code)
	go func() {
		_ = dns.ActivateAndServe(nil, conn, dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
			reply := new(dns.Msg).SetRcode(query, int(rcode.Load())).SetEdns0(4096, false)
			if reply.Rcode == dns.RcodeSuccess {
				reply.Answer = addressRecords(query.Question[0].Name, ip("192.0.2.1"))
			}
			if reply.Rcode >= 0 {
				_ = w.WriteMsg(reply)
			}
		}))
	}()
	return netip.MustParseAddrPort(conn.LocalAddr().String()), rcode
}

func TestForwarding(t *testing.T) {
	silent, _ := upstream(t, -1)
	failing, _ := upstream(t, dns.RcodeServerFailure)
	working, _ := upstream(t, dns.RcodeSuccess)
	c, _ := start(t, exampleZone(), pod, failing, silent, working)
	c.expect(t, "udp", map[string]string{
		// Not the Service "example" of the namespace "com".
		"A example.com.": "192.0.2.1",
		"A outside@":     "192.0.2.1, example.com.",
		"A nope@":        "NXDOMAIN, SOA",
	})

	outsider, _ := start(t, exampleZone(), Asker{}, working)
	outsider.expect(t, "udp", map[string]string{"A example.com.": "REFUSED", "A web.": "REFUSED", "A outside@": "example.com.", "A web@": "10.96.0.80"})
}

func TestAnOutageIsNoticedAndEnds(t *testing.T) {
	address, rcode := upstream(t, -1)
	c, server := start(t, exampleZone(), pod, address)
	c.expect(t, "udp", map[string]string{"A example.com.": "SERVFAIL"})
	if !server.Forwarder.outage.Load() {
		t.Error("the next query would wait as long")
	}
	rcode.Store(dns.RcodeSuccess)
	for tries := 0; summary(c.send(t, "udp", question("A example.com."))) != "192.0.2.1"; tries++ {
		if tries == 100 {
			t.Fatal("the outage never ends")
		}
	}
}
