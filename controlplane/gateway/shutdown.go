package gateway

import (
	"context"

	"coracle/controlplane/controllers/shutdown"
	"coracle/controlplane/view"
	"coracle/proto"
)

// AwaitDrained implements proto.MembershipServer.
func (m membership) AwaitDrained(ctx context.Context, _ *proto.Nothing) (*proto.Nothing, error) {
	return &proto.Nothing{}, m.await(ctx, shutdown.Drained)
}

// AwaitReleased implements proto.MembershipServer.
func (m membership) AwaitReleased(ctx context.Context, _ *proto.Nothing) (*proto.Nothing, error) {
	return &proto.Nothing{}, m.await(ctx, shutdown.Released)
}

// await returns once something holds of the calling node.
func (m membership) await(ctx context.Context, holds func(r *view.Reader, node string) bool) error {
	due := view.NewDue()
	tracker := m.gateway.View.Track(nil, due.Add)
	defer tracker.Close()
	for {
		var done bool
		if tracker.Read(view.Key{}, func(r *view.Reader) { done = holds(r, credentialOf(ctx).Name) }); done {
			return nil
		}
		select {
		case <-due.Ready:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
