package network_test

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"coracle/internal/must"
)

// silence is how long a test listens for an answer that must not come, or that it will ask for again.
const silence = 200 * time.Millisecond

var transports = []string{"tcp", "udp"}

// serve answers every connection and datagram with the host's name and the client's address.
func (h *host) serve(address string) {
	var listener net.Listener
	var packets net.PacketConn
	h.do(func() {
		listener, packets = must.Get(net.Listen("tcp4", address)), must.Get(net.ListenPacket("udp4", address))
	})
	h.t.Cleanup(func() {
		listener.Close()
		packets.Close()
	})
	greeting := func(client net.Addr) []byte {
		return fmt.Appendf(nil, "%s %s", h.name, netip.MustParseAddrPort(client.String()).Addr())
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_, _ = conn.Write(greeting(conn.RemoteAddr()))
			conn.Close()
		}
	}()
	go func() {
		for {
			_, client, err := packets.ReadFrom(make([]byte, 16))
			if err != nil {
				return
			}
			_, _ = packets.WriteTo(greeting(client), client)
		}
	}()
}

// answer is who answered, and whom it saw.
type answer struct{ server, client string }

func (h *host) dial(transport, address string, patience time.Duration) (conn net.Conn, err error) {
	h.do(func() { conn, err = net.DialTimeout(transport, address, patience) })
	return conn, err
}

func exchange(conn net.Conn, patience time.Duration) (answer, error) {
	_ = conn.SetDeadline(time.Now().Add(patience))
	if conn.LocalAddr().Network() == "udp" {
		if _, err := io.WriteString(conn, "?"); err != nil {
			return answer{}, err
		}
	}
	buffer := make([]byte, 100)
	n, err := conn.Read(buffer)
	server, client, _ := strings.Cut(string(buffer[:n]), " ")
	return answer{server, client}, err
}

func (h *host) try(transport, address string, patience time.Duration) (answer, error) {
	conn, err := h.dial(transport, address, patience)
	if err != nil {
		return answer{}, err
	}
	defer conn.Close()
	return exchange(conn, patience)
}

// ask sends a datagram only once, so it also shows that the first packet passes.
func (h *host) ask(transport, address string) answer {
	h.t.Helper()
	got, err := h.try(transport, address, deadline)
	if err != nil {
		h.t.Fatalf("%s to %s: %v", h.name, address, err)
	}
	return got
}

// reaches checks who answers over TCP and UDP and, unless seenAs is zero, whom it sees.
func (h *host) reaches(address string, server *host, seenAs netip.Addr) {
	h.t.Helper()
	for _, transport := range transports {
		if got := h.ask(transport, address); got.server != server.name || seenAs.IsValid() && got.client != seenAs.String() {
			h.t.Errorf("%s to %s %s: %s saw %s; want %s to see %s", h.name, transport, address, got.server, got.client, server.name, seenAs)
		}
	}
}

// spreads checks that connections go to all of the pods and to no other.
func (h *host) spreads(address string, pods ...*pod) {
	h.t.Helper()
	var want []string
	for _, p := range pods {
		want = append(want, p.name)
	}
	slices.Sort(want)
	seen := map[string]bool{}
	for i := 0; i < 20 || len(seen) < len(want) && i < 1000; i++ {
		seen[h.ask("tcp", address).server] = true
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		h.t.Errorf("%s to %s: reached %v, want %v", h.name, address, got, want)
	}
}

func (h *host) answers(address string) bool {
	_, err := h.try("tcp", address, silence)
	return err == nil
}

func (h *host) isRefused(transport, address string) bool {
	_, err := h.try(transport, address, deadline)
	// The kernel tells a local sender of a rejected datagram at once.
	return errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EPERM)
}

func (h *host) at(port uint16) string { return netip.AddrPortFrom(h.ip, port).String() }

var anyone netip.Addr
