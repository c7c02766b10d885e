package gateway

import "coracle/proto"

// Heartbeat implements proto.GatewayServer.
func (g *Gateway) Heartbeat(stream proto.Gateway_HeartbeatServer) error {
	node, err := caller(stream.Context())
	echo := &proto.Beat{IntervalMs: g.pulses.Interval().Milliseconds()}
	for err == nil {
		if _, err = stream.Recv(); err == nil {
			g.pulses.Heard(node)
			echo.UnixTime = g.Authority.Now().Unix()
			if g.Servers != nil {
				echo.Servers = g.Servers()
			}
			err = stream.Send(echo)
		}
	}
	return err
}
