// Package holder makes a node's decisions for the fence: which pods have gates,
// what to ask the server, and when a gate may open. It reads no clock, and acts
// only through Kernel. Whenever it stops, every gate shuts by itself within a lease.
package holder

import (
	"errors"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/proto"
)

// asksPerLease leaves 4.5 s of a 5 s lease for another server to take over.
const asksPerLease = 10

// Kernel holds the gates, by their pods' UIDs. A call for a pod that has no network does nothing.
type Kernel interface {
	// Gates says, for each pod that has a network, whether it has a gate.
	Gates() map[string]bool
	// InstallGate puts a running pod behind a gate that is open for that long.
	InstallGate(pod string, openFor time.Duration) error
	RemoveGate(pod string) error
	// StartTimeout starts a ticket's timeout, which opens nothing.
	StartTimeout(pod string, ticket uint32, lease time.Duration) error
	// PointGate lets packets pass for as long as the ticket's timeout runs.
	PointGate(pod string, ticket uint32) error
	ShutGate(pod string) error
	// DropFrom replaces the addresses whose packets the node drops.
	DropFrom(addresses []string) error
}

// Holder is not safe for concurrent use.
type Holder struct {
	kernel Kernel
	orders *proto.Orders
	// ordered holds the pods that orders have put behind a gate, until they leave the node.
	ordered map[string]bool
	// open holds the soonest that each open gate can shut.
	open   map[string]time.Time
	ticket uint32
	asking *ask
	// asked and covered are the time and the pods of the last ask under these orders.
	asked   time.Time
	covered []string
}

type ask struct {
	at, until time.Time
	pods      []string
}

// New returns a holder that has no orders. Gates outlive agents, so the first
// ticket must be random: an old one would reopen the gate that points at it.
func New(kernel Kernel, firstTicket uint32) *Holder {
	return &Holder{kernel: kernel, ticket: firstTicket, ordered: map[string]bool{}, open: map[string]time.Time{}}
}

// Obey carries out orders. Only if it succeeds may their version be confirmed.
// No pod may be getting its network meanwhile.
func (h *Holder) Obey(orders *proto.Orders, now time.Time) error {
	h.orders, h.asked = orders, time.Time{}
	for pod := range orders.GetPods() {
		h.ordered[pod] = true
	}
	errs := []error{h.kernel.DropFrom(orders.GetDropped())}
	gates := h.kernel.Gates()
	for _, pod := range slices.Sorted(maps.Keys(gates)) {
		switch passage, gated := orders.GetPods()[pod], gates[pod]; {
		case gated && passage == proto.Passage_PASSAGE_FREE:
			errs = append(errs, h.kernel.RemoveGate(pod))
		case gated && passage == proto.Passage_PASSAGE_NONE:
			delete(h.open, pod)
			errs = append(errs, h.kernel.ShutGate(pod))
		case !gated && passage == proto.Passage_PASSAGE_LEASED:
			h.open[pod] = now.Add(h.lease())
			errs = append(errs, h.kernel.InstallGate(pod, h.lease()))
		case !gated && passage == proto.Passage_PASSAGE_NONE && h.ordered[pod]:
			errs = append(errs, h.kernel.InstallGate(pod, 0))
		}
	}
	return errors.Join(errs...)
}

// Disconnected ends all asking until the next orders.
func (h *Holder) Disconnected() {
	h.orders, h.asking = &proto.Orders{Pods: h.orders.GetPods()}, nil
}

// Keep forgets the pods that are no longer the node's.
func (h *Holder) Keep(assigned func(pod string) bool) {
	gone := func(pod string) bool {
		_, listed := h.orders.GetPods()[pod]
		return !listed && !assigned(pod)
	}
	maps.DeleteFunc(h.ordered, func(pod string, _ bool) bool { return gone(pod) })
	maps.DeleteFunc(h.open, func(pod string, _ time.Time) bool { return gone(pod) })
}

// NeedsGate reports whether a gate must be there before the pod's link comes up.
func (h *Holder) NeedsGate(pod *corev1.Pod) bool {
	uid := string(pod.UID)
	return (h.ordered[uid] || metav1.HasLabel(pod.ObjectMeta, proto.GatedLabel)) && h.orders.GetPods()[uid] != proto.Passage_PASSAGE_FREE
}

// CutOff reports whether the pod's gate may be shut.
func (h *Holder) CutOff(pod *corev1.Pod, now time.Time) bool {
	return h.NeedsGate(pod) && !now.Before(h.open[string(pod.UID)])
}

// Ask starts a timeout in each leased pod, and returns the request for that
// lease. With none to make yet, it says when to call again: zero means after
// the next orders, answer or new pod. An error is about one pod, and spoils no request.
func (h *Holder) Ask(now time.Time) (request *proto.Ask, again time.Time, err error) {
	pods := h.leased()
	if h.asking != nil || len(pods) == 0 {
		return nil, time.Time{}, nil
	}
	if due := h.asked.Add(h.lease() / asksPerLease); now.Before(due) && slices.Equal(pods, h.covered) {
		return nil, due, nil
	}
	h.ticket++
	h.asking, h.asked, h.covered = &ask{at: now, until: now.Add(h.lease())}, now, pods
	for _, pod := range pods {
		if failure := h.kernel.StartTimeout(pod, h.ticket, h.lease()); failure != nil {
			err = failure
		} else {
			h.asking.pods = append(h.asking.pods, pod)
		}
	}
	return &proto.Ask{Ticket: h.ticket, Epoch: h.orders.GetEpoch(), LeaseMs: h.orders.GetLeaseMs()}, time.Time{}, err
}

// Take acts on the server's answer. However late that comes, it cannot make the lease end any later.
func (h *Holder) Take(grant *proto.Grant) (err error) {
	answered := h.asking
	if answered == nil || grant.GetTicket() != h.ticket {
		return nil
	}
	h.asking = nil
	for _, pod := range answered.pods {
		granted := grant.GetVerdict() == proto.Verdict_VERDICT_GRANTED ||
			grant.GetVerdict() == proto.Verdict_VERDICT_RENEWED && answered.at.Before(h.open[pod])
		if !granted || h.orders.GetPods()[pod] != proto.Passage_PASSAGE_LEASED {
			continue
		}
		if failure := h.kernel.PointGate(pod, h.ticket); failure != nil {
			err = failure
		} else {
			h.open[pod] = answered.until
		}
	}
	return err
}

func (h *Holder) leased() (pods []string) {
	if h.orders.GetEpoch() == 0 {
		return nil
	}
	for pod, gated := range h.kernel.Gates() {
		if gated && h.orders.GetPods()[pod] == proto.Passage_PASSAGE_LEASED {
			pods = append(pods, pod)
		}
	}
	slices.Sort(pods)
	return pods
}

func (h *Holder) lease() time.Duration {
	return time.Duration(h.orders.GetLeaseMs()) * time.Millisecond
}
