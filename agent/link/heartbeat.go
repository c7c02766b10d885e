package link

import (
	"context"
	"errors"
	"time"

	"coracle/proto"
)

// patienceInBeats is how long an echo may take before the server counts as gone.
const patienceInBeats = 6

var errNoEcho = errors.New("the server does not answer heartbeats")

// heartbeat beats until the server stops answering. It is what notices a
// server that lost power, whose connections just hang.
func heartbeat(ctx context.Context, client proto.GatewayClient) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watchdog := time.AfterFunc(2*connectTimeout, func() { end(errNoEcho) })
	defer watchdog.Stop()
	stream, err := client.Heartbeat(ctx)
	for err == nil {
		_ = stream.Send(&proto.Beat{}) // Recv gives the cause of a failure
		var echo *proto.Beat
		if echo, err = stream.Recv(); err == nil {
			interval := time.Duration(echo.GetIntervalMs()) * time.Millisecond
			watchdog.Reset((1 + patienceInBeats) * interval)
			select {
			case <-time.After(interval):
			case <-ctx.Done():
			}
		}
	}
	if errors.Is(context.Cause(ctx), errNoEcho) {
		return errNoEcho
	}
	return err
}
