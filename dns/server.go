package dns

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"syscall"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

const (
	// udpSize is the largest datagram that we offer to take: it fits any path unfragmented.
	udpSize = 1232
	// maxConnections bounds the TCP clients of one address.
	maxConnections = 512
	// queueBytes holds a burst of some thousands of queries, since each one lost costs its client 5 s.
	queueBytes = 4 << 20
)

// Server answers queries over UDP and TCP.
type Server struct {
	Zone      *Zone
	Forwarder *Forwarder
	// Identify says who has an address.
	Identify func(netip.Addr) Asker

	datagrams []net.PacketConn
	streams   []net.Listener
}

// Listen takes an address, whose queries wait until Run.
func (s *Server) Listen(address netip.AddrPort) error {
	config := net.ListenConfig{Control: prepareUDP}
	packets, err := config.ListenPacket(context.Background(), "udp", address.String())
	if err != nil {
		return err
	}
	streams, err := net.Listen("tcp", address.String())
	if err != nil {
		return errors.Join(err, packets.Close())
	}
	s.datagrams, s.streams = append(s.datagrams, packets), append(s.streams, netutil.LimitListener(streams, maxConnections))
	return nil
}

func prepareUDP(_, _ string, conn syscall.RawConn) error {
	var err error
	return errors.Join(conn.Control(func(fd uintptr) {
		err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, queueBytes)
	}), err)
}

// Close gives up the addresses of a server that will not run.
func (s *Server) Close() {
	for i := range s.datagrams {
		s.datagrams[i].Close()
		s.streams[i].Close()
	}
}

// Run serves until the context ends, and then gives up the addresses.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, socket := range s.datagrams {
		context.AfterFunc(ctx, func() { socket.Close() })
		group.Go(func() error {
			defer socket.Close()
			return s.serveDatagrams(ctx, socket)
		})
	}
	for _, listener := range s.streams {
		server := &dns.Server{Listener: listener, Handler: dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { s.serveStream(ctx, w, query) })}
		// Only a server that has started can be shut down.
		server.NotifyStartedFunc = func() {
			group.Go(func() error {
				<-ctx.Done()
				return server.Shutdown()
			})
		}
		group.Go(server.ActivateAndServe)
	}
	err := group.Wait()
	s.Forwarder.exchanges.Wait()
	return err
}

func (s *Server) serveStream(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) {
	reply, outside := s.answer(query, w.RemoteAddr())
	if outside != "" {
		s.Forwarder.complete(ctx, reply, query, outside, "tcp")
	}
	// A client that has gone needs no answer.
	_ = w.WriteMsg(fit(reply, query, "tcp"))
}
