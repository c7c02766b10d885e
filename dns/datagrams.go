package dns

import (
	"context"
	"net"
	"sync"

	"github.com/miekg/dns"
	"golang.org/x/net/ipv4"
)

// batchSize is how many queries one system call may bring in, and how many replies one may send.
const batchSize = 16

// serveDatagrams answers the zone's names as they come, with no goroutine for each as the library's
// server would start, and no time-out to wake it. It returns once the socket is closed.
func (s *Server) serveDatagrams(ctx context.Context, socket net.PacketConn) error {
	var forwards sync.WaitGroup
	defer forwards.Wait()
	conn, queries, replies := ipv4.NewPacketConn(socket), newBatch(), newBatch()
	for {
		received, err := conn.ReadBatch(queries, 0)
		if ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
		ready := 0
		for _, datagram := range queries[:received] {
			query, client := unpack(datagram.Buffers[0][:datagram.N]), datagram.Addr
			if query == nil {
				continue
			}
			reply, outside := s.answer(query, client)
			if outside != "" {
				forwards.Go(func() {
					s.Forwarder.complete(ctx, reply, query, outside, "udp")
					if packed, err := fit(reply, query, "udp").Pack(); err == nil {
						_, _ = socket.WriteTo(packed, client)
					}
				})
				continue
			}
			buffer := replies[ready].Buffers[0]
			if packed, err := fit(reply, query, "udp").PackBuffer(buffer[:cap(buffer)]); err == nil {
				replies[ready].Buffers[0], replies[ready].Addr = packed, client
				ready++
			}
		}
		sendAll(conn, replies[:ready])
	}
}

func newBatch() []ipv4.Message {
	batch := make([]ipv4.Message, batchSize)
	for i := range batch {
		batch[i].Buffers = [][]byte{make([]byte, udpSize)}
	}
	return batch
}

// unpack returns nil for what deserves no reply, and a query without a question for what is malformed.
func unpack(datagram []byte) *dns.Msg {
	const headerSize = 12
	query := new(dns.Msg)
	if query.Unpack(datagram) != nil {
		query = &dns.Msg{MsgHdr: query.MsgHdr}
	}
	if len(datagram) < headerSize || query.Response {
		return nil
	}
	return query
}

// sendAll skips a reply that cannot be sent: a client that has gone needs none.
func sendAll(conn *ipv4.PacketConn, replies []ipv4.Message) {
	for len(replies) > 0 {
		sent, _ := conn.WriteBatch(replies, 0)
		replies = replies[max(sent, 1):]
	}
}
