package gateway

import (
	"context"
	"sync"
	"time"

	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/view"
	"coracle/proto"
)

// leases is the server's end of proto.Fence. Package ledger makes its decisions.
type leases struct {
	proto.UnimplementedFenceServer
	*Config

	mu      sync.Mutex
	holders map[string]*holder // by node
}

// holder is one Hold stream.
type holder struct {
	*leases
	node   string
	stream proto.Fence_HoldServer
	end    context.CancelCauseFunc
}

// Hold implements proto.FenceServer.
func (l *leases) Hold(stream proto.Fence_HoldServer) error {
	ctx, end := context.WithCancelCause(stream.Context())
	defer end(nil)
	node, err := caller(ctx)
	if err != nil {
		return err
	}
	h := &holder{l, node, stream, end}
	l.mu.Lock()
	if old := l.holders[node]; old != nil {
		old.end(errReplaced)
	}
	l.holders[node] = h
	l.mu.Unlock()
	defer h.leave()
	// Send and Recv on a dead peer return only once this handler has, so it waits in neither.
	grants := make(chan *proto.Grant)
	go func() { end(h.receive(ctx, grants)) }()
	go func() { end(h.send(ctx, grants)) }()
	<-ctx.Done()
	return context.Cause(ctx)
}

func (h *holder) leave() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holders[h.node] == h {
		delete(h.holders, h.node)
		h.View.Remove(view.KeyFor[*ledger.Obeyed]("", h.node))
	}
}

func (h *holder) receive(ctx context.Context, grants chan<- *proto.Grant) error {
	for {
		request, err := h.stream.Recv()
		if err != nil {
			return err
		}
		if !h.note(request) {
			return errReplaced
		}
		if ask := request.GetAsk(); ask != nil {
			select {
			case grants <- h.answer(ctx, ask):
			case <-ctx.Done():
			}
		}
	}
}

// note reports false for a stream that is no longer the node's.
func (h *holder) note(request *proto.FenceRequest) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.holders[h.node] != h {
		return false
	}
	var notes []view.Object
	h.View.Read(func(r *view.Reader) { notes = ledger.Notes(r, h.node, request, time.Now()) })
	if len(notes) > 0 {
		h.View.Put(notes...)
	}
	return true
}

// answer refuses unless Settle shows that this server is still the active one.
func (h *holder) answer(ctx context.Context, ask *proto.Ask) *proto.Grant {
	grant := &proto.Grant{Ticket: ask.GetTicket()}
	if h.Settle(ctx) == nil {
		h.View.Read(func(r *view.Reader) { grant.Verdict = h.Fence.Judge(r, h.node, ask, time.Now()) })
	}
	return grant
}

func (h *holder) send(ctx context.Context, grants <-chan *proto.Grant) error {
	due := view.NewDue()
	tracker := h.View.Track(nil, due.Add)
	defer tracker.Close()
	for due.Add(view.Key{}); ; {
		var reply proto.FenceReply
		select {
		case <-due.Ready:
			tracker.Read(view.Key{}, func(r *view.Reader) { reply.Kind = &proto.FenceReply_Orders{Orders: h.Fence.Orders(r, h.node)} })
		case grant := <-grants:
			reply.Kind = &proto.FenceReply_Grant{Grant: grant}
		case <-ctx.Done():
			return nil
		}
		if err := h.stream.Send(&reply); err != nil {
			return err
		}
	}
}
