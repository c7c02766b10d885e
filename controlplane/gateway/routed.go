package gateway

import (
	"sort"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// inFlight lets a pod accept the connections that were on their way when the last node let go of it.
const inFlight = 50 * time.Millisecond

// routedPods keeps a reports.Routed in the view for each pod that any Service leads
// to: from before a node is sent the pod's address, until after every connected node
// has confirmed the update that takes the address away.
type routedPods struct {
	view *view.View

	mu          sync.Mutex
	counts      map[types.UID]int
	version     uint64 // of the shared rows
	nodes       int
	unconfirmed []unrouting // by version
}

type unrouting struct {
	version uint64
	pods    []types.UID
	awaited int // how many nodes have yet to confirm it
}

// nodeRoutes follows one connection's confirmations.
type nodeRoutes struct {
	*routedPods
	confirmed uint64
	closed    bool
	updates   []sentUpdate // those whose confirmation is awaited
}

type sentUpdate struct{ sequence, version uint64 }

func newRoutedPods(v *view.View) *routedPods {
	return &routedPods{view: v, counts: map[types.UID]int{}}
}

// rerouted is a table.Rerouted.
func (r *routedPods) rerouted(version uint64, routed, unrouted []types.UID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.version = version
	r.count(routed, 1)
	if len(unrouted) > 0 {
		r.unconfirmed = append(r.unconfirmed, unrouting{version, unrouted, r.nodes})
		r.release()
	}
}

func (r *routedPods) forNode() *nodeRoutes {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.nodes++
	return &nodeRoutes{routedPods: r, confirmed: r.version}
}

// sent reports whether a pod waits for the node to confirm this update.
func (n *nodeRoutes) sent(sequence, version uint64) (awaited bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	before := n.confirmed
	if len(n.updates) > 0 {
		before = n.updates[len(n.updates)-1].version
	}
	if awaited = len(n.between(before, version)) > 0; awaited {
		n.updates = append(n.updates, sentUpdate{sequence, version})
	}
	return awaited
}

// between returns the unroutings after one version, up to another.
func (r *routedPods) between(after, last uint64) []unrouting {
	firstAfter := func(version uint64) int {
		return sort.Search(len(r.unconfirmed), func(i int) bool { return r.unconfirmed[i].version > version })
	}
	return r.unconfirmed[firstAfter(after):firstAfter(max(after, last))]
}

func (n *nodeRoutes) applied(sequence uint64) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for ; len(n.updates) > 0 && n.updates[0].sequence <= sequence; n.updates = n.updates[1:] {
		n.confirm(n.updates[0].version)
	}
}

// close stops waiting for a node that is no longer connected.
func (n *nodeRoutes) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.confirm(n.version)
	n.nodes--
	n.closed = true
}

func (n *nodeRoutes) confirm(version uint64) {
	if n.closed {
		return
	}
	covered := n.between(n.confirmed, version)
	for i := range covered {
		covered[i].awaited--
	}
	n.confirmed = version
	n.release()
}

func (r *routedPods) release() {
	for ; len(r.unconfirmed) > 0 && r.unconfirmed[0].awaited == 0; r.unconfirmed = r.unconfirmed[1:] {
		pods := r.unconfirmed[0].pods
		time.AfterFunc(inFlight, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.count(pods, -1)
		})
	}
}

func (r *routedPods) count(pods []types.UID, change int) {
	var changes []view.Change
	for _, pod := range pods {
		key := view.KeyFor[*reports.Routed]("", string(pod))
		switch r.counts[pod] += change; r.counts[pod] {
		case 0:
			delete(r.counts, pod)
			changes = append(changes, view.Change{Key: key})
		case change:
			changes = append(changes, view.Change{Key: key, Object: &reports.Routed{ObjectMeta: metav1.ObjectMeta{Name: key.Name}}})
		}
	}
	if len(changes) > 0 {
		r.view.Apply(0, changes...)
	}
}
