package fence

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"coracle/proto"
)

// retry is the pause before orders that failed are tried again.
const retry = 200 * time.Millisecond

// session is one stream to a server.
type session struct {
	*Fence
	stream proto.Fence_HoldClient
	// pending holds orders that are not yet wholly in force.
	pending *proto.Orders
	warned  string
}

// Serve works with the server on one connection, until that fails or ctx ends.
func (f *Fence) Serve(ctx context.Context, conn grpc.ClientConnInterface) error {
	select {
	case <-f.started:
	case <-ctx.Done():
		return nil
	}
	f.change(func() { f.idle = false })
	defer f.change(func() {
		f.current = false
		f.holder.Disconnected()
	})
	group, ctx := errgroup.WithContext(ctx)
	replies := make(chan *proto.FenceReply)
	group.Go(func() error {
		stream, err := proto.NewFenceClient(conn).Hold(ctx)
		if err != nil {
			return err
		}
		group.Go(func() error { return (&session{Fence: f, stream: stream}).run(ctx, replies) })
		for {
			reply, err := stream.Recv()
			if err != nil {
				return err
			}
			select {
			case replies <- reply:
			case <-ctx.Done():
			}
		}
	})
	return group.Wait()
}

func (s *session) run(ctx context.Context, replies <-chan *proto.FenceReply) error {
	var due <-chan time.Time
	for {
		select {
		case reply := <-replies:
			if reply.GetOrders() != nil {
				s.pending = reply.GetOrders()
			} else {
				s.change(func() { s.warn(s.holder.Take(reply.GetGrant())) })
			}
		case <-s.attached:
		case <-due:
		case <-ctx.Done():
			return nil
		}
		if s.pending != nil {
			s.obey()
		}
		if again := s.ask(); s.pending != nil {
			due = time.After(retry)
		} else if due = nil; !again.IsZero() {
			due = time.After(time.Until(again))
		}
	}
}

func (s *session) obey() {
	var err error
	s.attaching.Lock()
	s.change(func() {
		s.idle = len(s.pending.GetPods())+len(s.pending.GetDropped()) == 0
		if err = s.holder.Obey(s.pending, time.Now()); !s.current {
			s.current = true
			s.reassign()
		}
	})
	s.attaching.Unlock()
	s.inform.Do(func() { close(s.informed) })
	if s.warn(err); err == nil {
		s.send(&proto.FenceRequest{Kind: &proto.FenceRequest_Obeyed{Obeyed: s.pending.GetVersion()}})
		s.pending = nil
	}
}

func (s *session) ask() (again time.Time) {
	s.mu.Lock()
	ask, again, err := s.holder.Ask(time.Now())
	s.mu.Unlock()
	if s.warn(err); ask != nil {
		s.send(&proto.FenceRequest{Kind: &proto.FenceRequest_Ask{Ask: ask}})
	}
	return again
}

// send leaves it to Recv to give the cause of a failure.
func (s *session) send(request *proto.FenceRequest) { _ = s.stream.Send(request) }

// warn logs each new cause once.
func (s *session) warn(err error) {
	if err != nil && err.Error() != s.warned {
		s.warned = err.Error()
		s.log.Warn("cannot keep the fence; trying again", "cause", err)
	}
}
