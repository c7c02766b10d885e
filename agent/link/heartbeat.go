package link

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"

	"coracle/proto"
)

// patienceInBeats is how long an echo may take before the server counts as gone.
const patienceInBeats = 6

var (
	errNoEcho = errors.New("the server does not answer heartbeats")
	errMoved  = errors.New("another server is the active one")
)

// heartbeat beats until the server stops answering, or another has taken over. It is
// what notices a server that lost power, whose connections just hang.
func (l *Link) heartbeat(ctx context.Context, server string, identity *tls.Config, client proto.GatewayClient) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	watchdog := time.AfterFunc(l.patience.length(), func() { end(errNoEcho) })
	defer watchdog.Stop()
	stream, err := client.Heartbeat(ctx)
	var echo *proto.Beat
	for err == nil {
		stopLooking := l.lookForSuccessor(ctx, server, identity, echo, func() { end(errMoved) })
		echo, err = exchange(stream)
		if stopLooking(); err != nil {
			break
		}
		if l.clock.jumped(echo.GetUnixTime(), time.Now()) {
			l.ClockJumped.Raise()
		}
		news, failure := l.servers.learn(echo)
		if failure != nil {
			l.log.Warn("the list of servers was not saved", "cause", failure)
		}
		if news && len(echo.GetServers()) > 1 && !l.servers.isActive(server, echo) {
			return errMoved
		}
		l.beat.Store(int64(intervalOf(echo)))
		watchdog.Reset((1+patienceInBeats)*intervalOf(echo) + 2*l.crowding())
		pause(ctx, intervalOf(echo))
	}
	if cause := context.Cause(ctx); errors.Is(cause, errNoEcho) || errors.Is(cause, errMoved) {
		return cause
	}
	return err
}

func exchange(stream proto.Gateway_HeartbeatClient) (*proto.Beat, error) {
	_ = stream.Send(&proto.Beat{}) // Recv gives the cause of a failure
	return stream.Recv()
}

func intervalOf(echo *proto.Beat) time.Duration {
	return time.Duration(echo.GetIntervalMs()) * time.Millisecond
}

// lookForSuccessor starts asking the other servers once an echo is a beat late. A new
// active server gives each node only three beats to appear, which is less than our patience.
func (l *Link) lookForSuccessor(ctx context.Context, server string, identity *tls.Config, last *proto.Beat, found func()) (stop func()) {
	if len(last.GetServers()) < 2 {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	late := time.AfterFunc(intervalOf(last)+l.crowding()/2+l.turn(), func() {
		for ; ctx.Err() == nil; pause(ctx, askAgain) {
			active, err := l.findActive(ctx, identity)
			if err == nil && (active.server != server || !slices.Equal(active.echo.GetServers(), last.GetServers())) {
				found()
			}
		}
	})
	return func() {
		late.Stop()
		cancel()
	}
}
