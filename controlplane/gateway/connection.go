package gateway

import (
	"context"
	"errors"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/view"
	"coracle/proto"
)

var (
	errReplaced = errors.New("the node has connected again")
	errSilent   = errors.New("the node stopped sending heartbeats")
)

// connection is one Sync stream. What the node reported leaves the view with it.
type connection struct {
	*Gateway
	node     string
	end      context.CancelCauseFunc
	ended    <-chan struct{}
	requests chan *proto.SessionRequest
	routes   *nodeRoutes

	reporting sync.Mutex
	closed    bool
	reported  map[view.Key]*proto.PodRef // each with the pod that it is about, if any
	unflushed []view.Change              // a report goes into the view as a whole
	imports   map[uint64]chan *proto.ImportResult
}

// Sync implements proto.GatewayServer.
func (g *Gateway) Sync(stream proto.Gateway_SyncServer) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	name, err := caller(ctx)
	if err != nil {
		return err
	}
	hello, err := stream.Recv()
	if err != nil {
		return err
	}
	var node corev1.Node
	if err := node.Unmarshal(hello.GetNode()); err != nil {
		return fmt.Errorf("read the report of node %q: %w", name, err)
	}
	g.pulses.Heard(name)
	podRange, err := g.register(ctx, name, &node)
	if err != nil {
		return fmt.Errorf("register node %q: %w", name, err)
	}
	c := &connection{
		Gateway: g, node: name, end: end, ended: ctx.Done(), requests: make(chan *proto.SessionRequest), routes: g.routed.forNode(),
		reported: map[view.Key]*proto.PodRef{}, imports: map[uint64]chan *proto.ImportResult{},
	}
	g.attach(c)
	defer g.detach(c)
	defer c.routes.close()
	// Send and Recv on a dead peer return only once this handler has, so it waits in neither.
	go func() { end(c.receive(ctx, stream, hello)) }()
	go func() {
		end(c.send(ctx, stream, &proto.Settings{
			PodRange: podRange, ClusterPodRange: g.PodRange.String(), ServiceRange: g.ServiceRange.String(), Domain: g.Domain,
		}))
	}()
	g.Log.Info("node connected", "node", name)
	<-ctx.Done()
	g.Log.Info("node disconnected", "node", name, "cause", context.Cause(ctx))
	return context.Cause(ctx)
}

func (g *Gateway) attach(c *connection) {
	g.mu.Lock()
	old := g.connections[c.node]
	g.connections[c.node] = c
	close(g.attached)
	g.attached = make(chan struct{})
	g.mu.Unlock()
	if old != nil {
		old.end(errReplaced)
		old.withdrawReports()
	}
}

func (g *Gateway) detach(c *connection) {
	c.withdrawReports()
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.connections[c.node] == c {
		delete(g.connections, c.node)
	}
}

// connection returns nil for a node that has none.
func (g *Gateway) connection(node string) *connection {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.connections[node]
}

// dropLost makes a lost node report everything anew before it is believed again.
func (g *Gateway) dropLost(node string) {
	if c := g.connection(node); c != nil {
		c.end(errSilent)
	}
}

func (c *connection) send(ctx context.Context, stream proto.Gateway_SyncServer, settings *proto.Settings) error {
	feed := c.shared.Follow(c.node)
	defer feed.Close()
	for sequence := uint64(1); ; {
		update := &proto.Update{Sequence: sequence}
		if sequence == 1 {
			update.Settings = settings
		} else {
			select {
			case <-feed.Ready():
			case request := <-c.requests:
				update.Sessions = append(update.Sessions, request)
			case <-ctx.Done():
				return nil
			}
		}
		changes := feed.Changes()
		update.Entries = changes.Encoded
		if sequence > 1 && len(update.GetEntries())+len(update.GetSessions()) == 0 {
			continue
		}
		update.Unawaited = !c.routes.sent(sequence, changes.Version)
		if err := stream.Send(update); err != nil {
			return err
		}
		sequence++
		c.pruneReports(changes.Entries)
	}
}
