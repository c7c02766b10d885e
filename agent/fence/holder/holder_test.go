package holder_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/agent/fence/holder"
	"coracle/proto"
)

// node has one pod, "web". Package network tests the real kernel's part.
type node struct {
	*holder.Holder
	t             *testing.T
	now, shutsAt  time.Time
	gated         bool
	ticketsEndsAt map[uint32]time.Time
}

var web = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "web"}}

func (n *node) Gates() map[string]bool  { return map[string]bool{"web": n.gated} }
func (n *node) DropFrom([]string) error { return nil }
func (n *node) RemoveGate(string) error { n.gated = false; return nil }
func (n *node) ShutGate(string) error   { n.shutsAt = n.now; return nil }

func (n *node) InstallGate(_ string, openFor time.Duration) error {
	n.gated, n.shutsAt = true, n.now.Add(openFor)
	return nil
}

func (n *node) StartTimeout(_ string, ticket uint32, lease time.Duration) error {
	n.ticketsEndsAt[ticket] = n.now.Add(lease)
	return nil
}

func (n *node) PointGate(_ string, ticket uint32) error {
	n.shutsAt = n.ticketsEndsAt[ticket]
	return nil
}

func newNode(t *testing.T, gated bool) *node {
	n := &node{t: t, now: time.Unix(1e9, 0), gated: gated, ticketsEndsAt: map[uint32]time.Time{}}
	n.Holder = holder.New(n, 1)
	return n
}

func (n *node) order(passage proto.Passage) {
	if err := n.Obey(&proto.Orders{Epoch: 1, LeaseMs: 5000, Pods: map[string]proto.Passage{"web": passage}}, n.now); err != nil {
		n.t.Fatal(err)
	}
}

// ask returns what delivers the answer.
func (n *node) ask() func(proto.Verdict) {
	ask, _, _ := n.Ask(n.now)
	if ask == nil {
		n.t.Fatal("the node does not ask")
	}
	return func(verdict proto.Verdict) { _ = n.Take(&proto.Grant{Ticket: ask.GetTicket(), Verdict: verdict}) }
}

func (n *node) expectOpen(when string, left time.Duration) {
	n.t.Helper()
	if got := max(n.shutsAt.Sub(n.now), 0); got != left || n.CutOff(web, n.now) != (left == 0) {
		n.t.Fatalf("%s the gate is open for %s, and CutOff is %t; want %s", when, got, n.CutOff(web, n.now), left)
	}
}

func TestALeaseRunsFromTheAsk(t *testing.T) {
	n := newNode(t, true)
	n.order(proto.Passage_PASSAGE_LEASED)
	answer := n.ask()
	n.now = n.now.Add(2 * time.Second)
	n.expectOpen("before the grant", 0)
	answer(proto.Verdict_VERDICT_GRANTED)
	n.expectOpen("after a slow grant", 3*time.Second)
	n.ask()(proto.Verdict_VERDICT_REFUSED)
	n.expectOpen("after a refusal", 3*time.Second)
}

func TestARenewalOpensNoShutGate(t *testing.T) {
	n := newNode(t, false)
	n.order(proto.Passage_PASSAGE_LEASED)
	n.expectOpen("on adoption", 5*time.Second)
	n.now = n.now.Add(4 * time.Second)
	n.ask()(proto.Verdict_VERDICT_RENEWED)
	n.expectOpen("after a renewal in time", 5*time.Second)
	n.now = n.now.Add(5 * time.Second)
	n.ask()(proto.Verdict_VERDICT_RENEWED)
	n.expectOpen("after one too late", 0)
}

func TestAGrantUnderWayUndoesNoOrder(t *testing.T) {
	n := newNode(t, false)
	n.order(proto.Passage_PASSAGE_LEASED)
	answer := n.ask()
	n.order(proto.Passage_PASSAGE_NONE)
	answer(proto.Verdict_VERDICT_GRANTED)
	n.expectOpen("after the order to shut", 0)
	if ask, again, _ := n.Ask(n.now); ask != nil || !again.IsZero() {
		t.Errorf("with no leased pod the node asks %v, and again at %v", ask, again)
	}
}
