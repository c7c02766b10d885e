package retry

import (
	"context"
	"net"
	"time"
)

// HandshakeTimeout is long, because a server that accepts a connection may only be busy.
const HandshakeTimeout = time.Minute

// Dial gives up soon on a server that is off, so that the next attempt finds it back.
func Dial(ctx context.Context, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, "tcp", address)
}
