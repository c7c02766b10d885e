package simulation

import (
	"time"

	protobuf "google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/pods/lifecycle"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/view"
	"coracle/proto"
)

// gate is a pod's packet filter. Its times are by the node's clock.
type gate struct {
	shutsAt time.Time
	// The latest timeout that was started.
	ticket     uint32
	ticketEnds time.Time
}

// kernel is a node's gates. They keep time while the agent is dead or frozen.
type kernel struct{ *node }

func (k kernel) Gates() map[string]bool {
	gates := map[string]bool{}
	for uid, box := range k.sandboxes {
		if box.ip != "" {
			gates[string(uid)] = box.gate != nil
		}
	}
	return gates
}

// change alters a pod that has a network, which is a moment at which it may get a twin.
func (k kernel) change(pod string, alter func(*sandbox)) error {
	if box := k.sandboxes[types.UID(pod)]; box != nil && box.ip != "" {
		was := k.networked(box)
		if alter(box); !was && k.networked(box) {
			k.log("%s opens the gate of %s", k.name, box.pod.Name)
			k.checkIdentity(k.node, box)
		}
	}
	return nil
}

func (k kernel) changeGate(pod string, alter func(*gate)) error {
	return k.change(pod, func(box *sandbox) {
		if box.gate != nil {
			alter(box.gate)
		}
	})
}

func (k kernel) InstallGate(pod string, openFor time.Duration) error {
	return k.change(pod, func(box *sandbox) { box.gate = &gate{shutsAt: k.localTime().Add(openFor)} })
}

func (k kernel) RemoveGate(pod string) error {
	return k.change(pod, func(box *sandbox) { box.gate = nil })
}

func (k kernel) StartTimeout(pod string, ticket uint32, lease time.Duration) error {
	return k.changeGate(pod, func(g *gate) { g.ticket, g.ticketEnds = ticket, k.localTime().Add(lease) })
}

func (k kernel) PointGate(pod string, ticket uint32) error {
	return k.changeGate(pod, func(g *gate) {
		if g.shutsAt = (time.Time{}); g.ticket == ticket {
			g.shutsAt = g.ticketEnds
		}
	})
}

func (k kernel) ShutGate(pod string) error {
	return k.changeGate(pod, func(g *gate) { g.shutsAt = time.Time{} })
}

func (k kernel) DropFrom(addresses []string) error {
	k.dropped = addresses
	return nil
}

// ordersFeed is the server's account of what it has told a node.
type ordersFeed struct {
	ordersTracker *view.Tracker
	ordersStale   bool
	orders        *proto.Orders
}

func (l *link) followOrders() {
	l.ordersTracker, l.ordersStale = l.View.Track(nil, func(view.Key) { l.ordersStale = true }), true
}

// sendOrders reports whether they may have changed.
func (l *link) sendOrders() bool {
	if !l.ordersStale {
		return false
	}
	var orders *proto.Orders
	l.ordersTracker.Read(view.Key{}, func(r *view.Reader) { orders = l.server.term.Orders(r, l.name) })
	if l.ordersStale = false; l.orders == nil || !protobuf.Equal(orders, l.orders) {
		l.orders = orders
		l.toAgent(func() { l.obey(orders) })
	}
	return true
}

func (l *link) obey(orders *proto.Orders) {
	l.ordered = true
	if l.holder.Obey(orders, l.localTime()) == nil {
		l.request(&proto.FenceRequest{Kind: &proto.FenceRequest_Obeyed{Obeyed: orders.GetVersion()}})
	}
	l.ask()
	l.retryAttaching()
}

func (n *node) retryAttaching() {
	for _, w := range sorted(n.workers) {
		if _, failed := w.state.Troubles[lifecycle.Task{Action: lifecycle.Attach}]; failed {
			w.state.Retry(lifecycle.Attach)
			w.pass()
		}
	}
}

func (n *node) ask() {
	now := n.localTime()
	ask, again, _ := n.holder.Ask(now) // this kernel never fails
	if n.nextAsk.Stop(); ask != nil {
		n.link.request(&proto.FenceRequest{Kind: &proto.FenceRequest_Ask{Ask: ask}})
	} else if !again.IsZero() {
		n.nextAsk.Reset(n.clock.real(again.Sub(now)))
	}
}

func (l *link) request(request *proto.FenceRequest) {
	l.toServer(func() {
		var notes []view.Object
		l.View.Read(func(r *view.Reader) { notes = ledger.Notes(r, l.name, request, l.Now) })
		for _, note := range notes {
			if _, lasting := note.(*ledger.Asked); lasting {
				l.View.Put(note)
			} else {
				l.put(note)
			}
		}
		if ask := request.GetAsk(); ask != nil {
			l.judge(ask)
		}
	})
}

// judge answers once a linearizable read has brought the view up to date.
func (l *link) judge(ask *proto.Ask) {
	if l.Stalled {
		l.after(&l.server.process, 100*time.Millisecond, func() { l.judge(ask) })
		return
	}
	l.CatchUp()
	grant := &proto.Grant{Ticket: ask.GetTicket()}
	l.View.Read(func(r *view.Reader) { grant.Verdict = l.server.term.Judge(r, l.name, ask, l.Now) })
	l.toAgent(func() {
		_ = l.holder.Take(grant)
		l.ask()
		l.retryAttaching()
	})
}
