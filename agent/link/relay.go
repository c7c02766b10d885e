package link

import (
	"context"
	"net"

	"coracle/proto"
)

// Relay has the server answer a connection to the node's scrape port, and returns
// when that ends. After an error the connection is untouched.
func (l *Link) Relay(ctx context.Context, conn net.Conn) error {
	server := l.conn.Load()
	if server == nil {
		return errDisconnected
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := proto.NewGatewayClient(server).Relay(ctx)
	if err == nil {
		proto.Splice(conn, stream)
	}
	return err
}
