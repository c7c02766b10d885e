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

	sockets []*dns.Server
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
	s.sockets = append(s.sockets,
		&dns.Server{PacketConn: packets, UDPSize: udpSize},
		&dns.Server{Listener: netutil.LimitListener(streams, maxConnections)})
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
	for _, socket := range s.sockets {
		if socket.PacketConn != nil {
			socket.PacketConn.Close()
		} else {
			socket.Listener.Close()
		}
	}
}

// Run serves until the context ends, and then gives up the addresses.
func (s *Server) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, socket := range s.sockets {
		socket.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) { s.serve(ctx, w, query) })
		// Only a server that has started can be shut down.
		socket.NotifyStartedFunc = func() {
			group.Go(func() error {
				<-ctx.Done()
				return socket.Shutdown()
			})
		}
		group.Go(socket.ActivateAndServe)
	}
	err := group.Wait()
	s.Forwarder.exchanges.Wait()
	return err
}

func (s *Server) serve(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) {
	// The library checks the header's count, which a cut-off message overstates.
	if len(query.Question) != 1 {
		_ = w.WriteMsg(new(dns.Msg).SetRcodeFormatError(query))
		return
	}
	source := w.RemoteAddr().(interface{ AddrPort() netip.AddrPort }).AddrPort().Addr().Unmap()
	transport := w.RemoteAddr().Network()
	reply := s.answer(ctx, query, s.Identify(source), transport)
	size := dns.MinMsgSize
	if opt := query.IsEdns0(); opt != nil {
		size = min(int(opt.UDPSize()), dns.DefaultMsgSize)
		reply.SetEdns0(udpSize, opt.Do())
	}
	if transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	// A client that has gone needs no answer.
	_ = w.WriteMsg(reply)
}
