package burst

import (
	"context"
	"crypto/tls"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

// gRPC's own windows start at 64 KiB, and grow only by pings.
const streamWindow, connectionWindow = 8 * chunkBytes, 32 * chunkBytes

// DialOptions makes a gRPC client fit for bulk streams over TLS, which buffers reads itself.
func DialOptions(settings *tls.Config) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithTransportCredentials(gathering{credentials.NewTLS(settings)}), grpc.WithWriteBufferSize(chunkBytes), grpc.WithReadBufferSize(0),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(newLender())),
	}
}

// ServerOptions is DialOptions for a server.
func ServerOptions(settings *tls.Config) []grpc.ServerOption {
	return []grpc.ServerOption{
		// Every connection that has something to send holds a buffer, and a server has thousands.
		grpc.Creds(gathering{credentials.NewTLS(settings)}), grpc.WriteBufferSize(chunkBytes / 4), grpc.ReadBufferSize(0),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connectionWindow), grpc.ForceServerCodecV2(newLender()),
	}
}

type gathering struct {
	credentials.TransportCredentials
}

func (g gathering) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := &Conn{Conn: raw}
	secure, info, err := g.TransportCredentials.ClientHandshake(ctx, authority, under)
	return under.Over(secure), info, err
}

func (g gathering) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	under := &Conn{Conn: raw}
	secure, info, err := g.TransportCredentials.ServerHandshake(under)
	return under.Over(secure), info, err
}

func (g gathering) Clone() credentials.TransportCredentials {
	return gathering{g.TransportCredentials.Clone()}
}
