package gateway

import "coracle/proto"

// Heartbeat implements proto.GatewayServer.
func (g *Gateway) Heartbeat(stream proto.Gateway_HeartbeatServer) error {
	node, err := caller(stream.Context())
	echo := &proto.Beat{IntervalMs: g.pulses.Interval().Milliseconds()}
	for hear := g.pulses.Greeted; err == nil; hear = g.pulses.Heard {
		if _, err = stream.Recv(); err == nil {
			hear(node)
			echo.UnixTime = g.Authority.Now().Unix()
			if g.Servers != nil {
				echo.Servers = g.Servers()
			}
			err = stream.Send(echo)
		}
	}
	return err
}
