package ledger

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
	"coracle/proto"
)

// Term is one server's time in office.
type Term struct {
	// Start is no earlier than the last grant of any server before this one.
	Start time.Time
	// Margin allows for clocks that run at different rates, and for packets under way.
	Lease, Margin time.Duration
	// Restoration is empty at first, and changes with each restore from a backup.
	Restoration string
}

// NewTerm scales the times: with nodes lost after 3 s, a lease is 5 s and the margin 1 s.
func NewTerm(start time.Time, lostAfter time.Duration, restoration string) Term {
	return Term{start, (lostAfter * 5 / 3).Truncate(time.Millisecond), lostAfter / 3, restoration}
}

// Obeyed is in the view, under a connected node's name, once it has carried out orders of this term.
type Obeyed struct {
	metav1.ObjectMeta
	Version string
}

// Asked is in the view under the name of each node that may have had a lease in this term.
type Asked struct {
	metav1.ObjectMeta
	At time.Time
}

// Orders returns what the node is to do.
func (t Term) Orders(r *view.Reader, node string) *proto.Orders {
	l := Read(r)
	orders := &proto.Orders{Version: l.Version(), Epoch: t.epoch(l, node), LeaseMs: t.longest(l).Milliseconds(), Pods: map[string]proto.Passage{}}
	for _, hold := range l.Holds {
		switch uid := string(hold.UID); {
		case hold.Node != node:
			if hold.State == Fenced && hold.IP != "" {
				orders.Dropped = append(orders.Dropped, hold.IP)
			}
		case hold.Leased():
			orders.Pods[uid] = proto.Passage_PASSAGE_LEASED
		case hold.State == Freed:
			orders.Pods[uid] = proto.Passage_PASSAGE_FREE
		default:
			orders.Pods[uid] = proto.Passage_PASSAGE_NONE
		}
	}
	return orders
}

// Notes returns what the view is to hold of a request, as soon as it arrives.
// An ask is noted before it is judged, so whoever sees a revocation in the view
// also sees every ask that can have been granted.
func Notes(r *view.Reader, node string, request *proto.FenceRequest, now time.Time) []view.Object {
	name := metav1.ObjectMeta{Name: node}
	if request.GetAsk() != nil {
		return []view.Object{&Asked{name, now}}
	}
	notes := []view.Object{&Obeyed{name, request.GetObeyed()}}
	// An adopted pod's gate begins open.
	if slices.ContainsFunc(Read(r).Holds, func(h Hold) bool { return h.Node == node && h.State == Adopting }) {
		notes = append(notes, &Asked{name, now})
	}
	return notes
}

// Judge answers an ask. The reader must hold all that a linearizable read, begun
// after the ask was noted, has shown.
func (t Term) Judge(r *view.Reader, node string, ask *proto.Ask, now time.Time) proto.Verdict {
	l := Read(r)
	switch {
	case ask.GetEpoch() == 0 || ask.GetEpoch() != t.epoch(l, node) || ask.GetLeaseMs() > t.longest(l).Milliseconds():
		return proto.Verdict_VERDICT_REFUSED
	case now.Before(t.Expiry(l, nil)) && !allObeyed(r):
		// The server's disk may have been rolled back, and an unheard node may hold a pod of the lost history.
		return proto.Verdict_VERDICT_RENEWED
	}
	return proto.Verdict_VERDICT_GRANTED
}

// Expiry returns when a node's leases are surely over, if it gets no more. Asked is nil if it hasn't in this term.
func (t Term) Expiry(l *Ledger, asked *Asked) time.Time {
	last := t.Start
	if asked != nil && asked.At.After(last) {
		last = asked.At
	}
	return last.Add(max(l.Lease, t.Lease) + t.Margin)
}

// epoch takes a restore as a revocation even before the ledger says so.
func (t Term) epoch(l *Ledger, node string) uint64 {
	if l.Restoration != t.Restoration {
		return 0
	}
	return l.Epochs[node]
}

// longest never exceeds the stored length, which the next server will go by.
func (t Term) longest(l *Ledger) time.Duration { return min(t.Lease, l.Lease) }

func allObeyed(r *view.Reader) bool {
	return !slices.ContainsFunc(view.All[*corev1.Node](r), func(node *corev1.Node) bool { return view.Get[*Obeyed](r, "", node.Name) == nil })
}
