package network_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/agent/network/addressing"
	"coracle/internal/must"
)

// radar sends the first packets of connections and sees which arrive, so that a refusal takes no
// time-out. It uses raw sockets, as not every kernel has SCTP sockets.
type radar struct {
	t *testing.T

	mu     sync.Mutex
	probes []*probe
}

type probe struct {
	what, target     string
	allowed, arrived bool
}

// antenna holds a host's socket for each protocol.
type antenna struct {
	name    string
	sockets map[corev1.Protocol]net.PacketConn
}

func (r *radar) mount(h *host, asProxy bool) antenna {
	a, config := antenna{h.name, map[corev1.Protocol]net.PacketConn{}}, net.ListenConfig{}
	if asProxy {
		a.name, config.Control = h.name+"'s proxy", addressing.MarkAsProxy
	}
	for protocol, number := range map[corev1.Protocol]int{"TCP": 6, "UDP": 17, "SCTP": 132} {
		h.do(func() {
			a.sockets[protocol] = must.Get(config.ListenPacket(context.Background(), fmt.Sprint("ip4:", number), "0.0.0.0"))
		})
		socket := a.sockets[protocol]
		must.Do(socket.(*net.IPConn).SetReadBuffer(1 << 20))
		r.t.Cleanup(func() { socket.Close() })
		go r.listen(h.name, socket)
	}
	return a
}

func (r *radar) listen(name string, socket net.PacketConn) {
	for packet := make([]byte, 2000); ; {
		n, _, err := socket.ReadFrom(packet)
		if err != nil {
			return
		}
		if to := int32(binary.BigEndian.Uint16(packet[2:])); to != addressing.DNSPort && !slices.Contains(portNumbers, to) {
			continue
		}
		r.mu.Lock()
		if p := r.probes[binary.BigEndian.Uint32(packet[n-4:])]; p.target == name {
			p.arrived = true
		}
		r.mu.Unlock()
	}
}

// send ends each packet with its probe's number. Checksums are left out, and nodes are told not to mind.
func (r *radar) send(from antenna, to netip.Addr, p port, target string, allowed bool) {
	r.mu.Lock()
	id := len(r.probes)
	r.probes = append(r.probes, &probe{what: fmt.Sprintf("%s to %s at %s %v", from.name, target, to, p), target: target, allowed: allowed})
	r.mu.Unlock()
	packet := binary.BigEndian.AppendUint16(binary.BigEndian.AppendUint16(nil, uint16(10000+id%50000)), uint16(p.number))
	packet = append(packet, map[corev1.Protocol][]byte{
		"TCP":  {0, 0, 0, 1, 0, 0, 0, 0, 5 << 4, 2, 1, 0, 0, 0, 0, 0},
		"UDP":  {0, 12, 0, 0},
		"SCTP": {0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 20, 0, 0, 0, 7, 0, 1, 0, 0, 0, 1, 0, 1},
	}[p.protocol]...)
	// A node's own packet that is dropped gives an error here.
	_, _ = from.sockets[p.protocol].WriteTo(binary.BigEndian.AppendUint32(packet, uint32(id)), &net.IPAddr{IP: to.AsSlice()})
}

// settle waits for every allowed probe, and fails if any other has ever arrived.
func (r *radar) settle(describe func() string) (allowed, denied int) {
	r.t.Helper()
	for end := time.Now().Add(deadline); ; time.Sleep(5 * time.Millisecond) {
		var lost, leaked []string
		allowed, denied = 0, 0
		r.mu.Lock()
		for _, p := range r.probes {
			switch {
			case p.allowed && p.arrived:
				allowed++
			case p.allowed:
				lost = append(lost, p.what)
			case p.arrived:
				leaked = append(leaked, p.what)
			default:
				denied++
			}
		}
		r.mu.Unlock()
		if len(leaked) > 0 || len(lost) > 0 && time.Now().After(end) {
			r.t.Fatalf("%d passed but must not:\n%s\n%d must pass but did not:\n%s\n%s", len(leaked), firstOf(leaked), len(lost), firstOf(lost), describe())
		} else if len(lost) == 0 {
			return allowed, denied
		}
	}
}

func firstOf(lines []string) string { return strings.Join(lines[:min(len(lines), 20)], "\n") }
