package link

import (
	"cmp"
	"context"
	"io"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/burst"
	"coracle/proto"
)

// Token implements assignment.Cluster.
func (l *Link) Token(ctx context.Context, pod *corev1.Pod, audience string, lifetime time.Duration) (string, time.Time, error) {
	conn := l.conn.Load()
	if conn == nil {
		return "", time.Time{}, errDisconnected
	}
	reply, err := proto.NewGatewayClient(conn).IssueToken(ctx, &proto.TokenRequest{Pod: refTo(pod), Audience: audience, LifetimeSeconds: int64(lifetime.Seconds())})
	return reply.GetToken(), time.Unix(reply.GetExpiresUnix(), 0), err
}

// FetchArchive copies an imported image archive from the server.
func (l *Link) FetchArchive(ctx context.Context, number uint64, to io.Writer) error {
	conn := l.conn.Load()
	if conn == nil {
		return errDisconnected
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := proto.NewGatewayClient(conn).FetchArchive(ctx, &proto.FetchArchiveRequest{Number: number})
	for err == nil {
		chunk := &proto.Chunk{}
		ended := burst.Receive(stream, chunk, proto.ChunkField, func(data []byte) { _, err = to.Write(data) })
		if ended == io.EOF { //nolint:errorlint // gRPC ends a stream with exactly this
			return nil
		}
		if err = cmp.Or(ended, err); err == nil && len(chunk.GetData()) > 0 {
			_, err = to.Write(chunk.GetData())
		}
	}
	return err
}

func (l *Link) serveSession(ctx context.Context, client proto.GatewayClient, request *proto.SessionRequest, serve SessionHandler) {
	// The server ends the stream once it has the result. Cancelling it here could lose the last frames.
	stream, err := client.Session(ctx)
	if err == nil {
		err = stream.Send(&proto.Output{Frame: &proto.Output_SessionId{SessionId: request.GetId()}})
	}
	if err == nil {
		err = serve(ctx, request, stream)
		_ = stream.CloseSend() // never fails
	}
	if err != nil {
		l.log.Debug("session broke off", "pod", request.GetPod().GetName(), "cause", err)
	}
}
