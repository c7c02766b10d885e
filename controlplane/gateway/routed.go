package gateway

import (
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// inFlight lets a pod accept the connections that were on their way when the last node let go of it.
const inFlight = 50 * time.Millisecond

// routedPods keeps a reports.Routed in the view for each pod that any node's
// Services lead to: from before a node is sent the pod's address, until after
// it has confirmed the update that takes the address away.
type routedPods struct {
	view   *view.View
	mu     sync.Mutex
	counts map[types.UID]int
}

// nodeRoutes is one connection's share of the counts.
type nodeRoutes struct {
	*routedPods
	own         map[types.UID]int // nil once closed
	unconfirmed []unrouting
}

type unrouting struct {
	sequence uint64
	pods     []types.UID
}

func newRoutedPods(v *view.View) *routedPods {
	return &routedPods{view: v, counts: map[types.UID]int{}}
}

func (r *routedPods) forNode() *nodeRoutes {
	return &nodeRoutes{routedPods: r, own: map[types.UID]int{}}
}

func (n *nodeRoutes) sent(sequence uint64, routed, unrouted []types.UID) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.count(routed, 1)
	if len(unrouted) > 0 {
		n.unconfirmed = append(n.unconfirmed, unrouting{sequence, unrouted})
	}
}

func (n *nodeRoutes) applied(sequence uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for ; len(n.unconfirmed) > 0 && n.unconfirmed[0].sequence <= sequence; n.unconfirmed = n.unconfirmed[1:] {
		pods := n.unconfirmed[0].pods
		time.AfterFunc(inFlight, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			n.count(pods, -1)
		})
	}
}

// close stops waiting for a node that is no longer connected.
func (n *nodeRoutes) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for pod, count := range n.own {
		n.count([]types.UID{pod}, -count)
	}
	n.own = nil
}

func (n *nodeRoutes) count(pods []types.UID, change int) {
	if n.own == nil {
		return
	}
	for _, pod := range pods {
		if n.own[pod] += change; n.own[pod] == 0 {
			delete(n.own, pod)
		}
		switch n.counts[pod] += change; n.counts[pod] {
		case 0:
			delete(n.counts, pod)
			n.view.Remove(view.KeyFor[*reports.Routed]("", string(pod)))
		case change:
			n.view.Put(&reports.Routed{ObjectMeta: metav1.ObjectMeta{Name: string(pod)}})
		}
	}
}
