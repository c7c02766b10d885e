package proxy

import (
	"bufio"
	"context"
	"net"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"coracle/agent/ingress/upstream"
	"coracle/internal/version"
	"coracle/proto"
)

// longestDrain is within the two seconds for which the server holds back a pod's stop.
const longestDrain = 1500 * time.Millisecond

// Serve follows each agent that connects, one after another.
func (p *Proxy) Serve(control net.Listener) error {
	for {
		agent, err := control.Accept()
		if err != nil {
			return err
		}
		p.follow(agent)
		agent.Close()
	}
}

// confirmation is a state to send once the endpoints have drained.
type confirmation struct {
	state    *proto.ProxyState
	awaited  []*upstream.Endpoint
	deadline time.Time
}

func (p *Proxy) follow(agent net.Conn) {
	// An update never waits for an earlier one's requests, unless a great many do.
	due := make(chan confirmation, 4096)
	defer close(due)
	go func() {
		for c := range due {
			c.wait()
			_, _ = protodelim.MarshalTo(agent, c.state) // the next read fails too
		}
	}()
	due <- confirmation{state: &proto.ProxyState{Release: version.Coracle}}
	for reader := bufio.NewReader(agent); ; {
		var update proto.ProxyUpdate
		if (protodelim.UnmarshalOptions{MaxSize: -1}).UnmarshalFrom(reader, &update) != nil {
			return
		}
		left := p.apply(&update)
		state := &proto.ProxyState{Drained: update.GetNumber(), Failures: p.listeners.keep(update.GetPorts())}
		due <- confirmation{state, left, time.Now().Add(longestDrain)}
	}
}

func (c confirmation) wait() {
	ctx, cancel := context.WithDeadline(context.Background(), c.deadline)
	defer cancel()
	for _, endpoint := range c.awaited {
		select {
		case <-endpoint.Drained():
		case <-ctx.Done():
		}
	}
}
