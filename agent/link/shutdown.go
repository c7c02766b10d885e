package link

import (
	"context"

	"google.golang.org/grpc"

	"coracle/proto"
)

// AwaitDrained returns once no node sends this one's pods new connections.
func (l *Link) AwaitDrained(ctx context.Context) error {
	return l.await(ctx, proto.MembershipClient.AwaitDrained)
}

// AwaitReleased returns once the server has stored that the deleted pods have stopped.
func (l *Link) AwaitReleased(ctx context.Context) error {
	return l.await(ctx, proto.MembershipClient.AwaitReleased)
}

func (l *Link) await(ctx context.Context, call func(proto.MembershipClient, context.Context, *proto.Nothing, ...grpc.CallOption) (*proto.Nothing, error)) error {
	conn := l.conn.Load()
	if conn == nil {
		return errDisconnected
	}
	_, err := call(proto.NewMembershipClient(conn), ctx, &proto.Nothing{})
	return err
}
