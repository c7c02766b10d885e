package gateway

import (
	"net"

	"coracle/proto"
)

// Relay implements proto.GatewayServer.
func (g *Gateway) Relay(stream proto.Gateway_RelayServer) error {
	node, err := caller(stream.Context())
	if err != nil {
		return err
	}
	near, far := net.Pipe()
	if err := g.AnswerFor(stream.Context(), node, far); err != nil {
		return err
	}
	proto.Splice(near, stream)
	return nil
}
