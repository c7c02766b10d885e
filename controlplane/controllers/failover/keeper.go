package failover

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/fence/identity"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// keeper is one pass over the ledger, which has no other writer. Nodes can have
// obeyed only what is stored, so each hold takes at most one step in a pass.
type keeper struct {
	failover
	plan.Pass
	plan         plan.Plan
	stored, next *ledger.Ledger
	version      string
	// revoked holds the nodes that are to lose their epochs.
	revoked map[string]bool
}

func (f failover) planLedger(pass plan.Pass) plan.Plan {
	k := &keeper{failover: f, Pass: pass, stored: ledger.Read(pass.View), next: ledger.Read(pass.View), revoked: map[string]bool{}}
	k.version = k.stored.Version()
	pods := concerned(pass.View)
	if k.stored.Serial == 0 && len(pods) == 0 {
		return k.plan
	}
	k.takeOffice()
	k.next.Holds = nil
	for _, hold := range k.stored.Holds {
		if hold = k.step(hold); hold.State != "" {
			k.next.Holds = append(k.next.Holds, hold)
		}
	}
	k.letIn(pods)
	k.settleEpochs()
	k.plan.Add(k.next.Writes()...)
	return k.plan
}

// takeOffice squares the ledger with this term: with a restore, with the loss
// of the ledger itself, and with a change of the lease's length.
func (k *keeper) takeOffice() {
	if k.stored.Lease <= k.Lease || reached(k.Pass, &k.plan, k.Expiry(k.stored, nil)) {
		k.next.Lease = k.Lease
	}
	switch asked := func() []*ledger.Asked { return view.All[*ledger.Asked](k.View) }; {
	case k.stored.Restoration != k.Restoration || k.stored.Serial == 0 && len(asked()) > 0:
		k.next.Restoration, k.next.Recovering = k.Restoration, true
	case k.stored.Recovering:
		k.next.Recovering = slices.ContainsFunc(append(asked(), nil), func(last *ledger.Asked) bool {
			return !reached(k.Pass, &k.plan, k.Expiry(k.stored, last))
		})
	}
}

// step returns the hold's next form, with no state once it is over.
func (k *keeper) step(hold ledger.Hold) ledger.Hold {
	pod := podOf(k.View, hold)
	switch {
	case hold.State == ledger.Fenced:
		// A deleted Node's addresses may go to another.
		if pod == nil && (k.obeyed(hold.Node) || !k.exists(hold.Node)) {
			hold.State = ""
		}
	case hold.State == ledger.Ending:
		if k.obeyed(hold.Node) {
			hold.State = ""
		} else if k.leaseOver(hold.Node) {
			hold.State = ledger.Fenced
		} else if silence := view.Get[*reports.Silence](k.View, "", hold.Node); silence != nil && silence.Lost {
			k.revoked[hold.Node] = true
		}
	case pod != nil && !podstate.Finished(pod):
		return k.stepLiving(hold, pod)
	case hold.State == ledger.Freed:
		hold.State = ""
	default:
		hold.State = ledger.Ending
	}
	return hold
}

func (k *keeper) stepLiving(hold ledger.Hold, pod *corev1.Pod) ledger.Hold {
	id := identity.Of(k.View, pod)
	// While its workload is being made anew, a ReplicaSet's pod keeps its place.
	if id.Workload != nil || metav1.GetControllerOfNoCopy(pod) == nil {
		hold.Identity = id.Name
	}
	if pod.Status.PodIP != "" {
		hold.IP = pod.Status.PodIP
	}
	switch {
	case id.Workload != nil && !id.Fenced:
		hold.State = ledger.Freed
	case hold.State == ledger.Freed && id.Fenced:
		hold.State = ledger.Adopting
	case hold.State == ledger.Adopting && k.obeyed(hold.Node):
		hold.State = ledger.Held
	case hold.State == ledger.Held:
		due, lost := k.givenUpAt(k.Pass, hold.Node)
		if !lost {
			break
		}
		if moves, _ := mayMove(k.Pass, &k.plan, pod); moves {
			k.revoked[hold.Node] = true
			if k.leaseOver(hold.Node) && reached(k.Pass, &k.plan, due) {
				hold.State = ledger.Fenced
			}
		}
	}
	return hold
}

// settleEpochs leaves an epoch to each node that needs one and may have it. A
// new one waits until the node has shut the gates of all that is no longer its own.
func (k *keeper) settleEpochs() {
	k.next.Epochs = map[string]uint64{}
	for _, hold := range k.next.Holds {
		switch node := hold.Node; {
		case !hold.Leased() || k.next.Recovering || k.revoked[node] || !k.exists(node):
		case k.stored.Epochs[node] != 0:
			k.next.Epochs[node] = k.stored.Epochs[node]
		case k.obeyed(node) && !k.silent(node):
			k.next.Epochs[node] = k.stored.Serial + 1
		}
	}
}

// leaseOver reports whether the node's epoch is revoked in the store, and its last lease has run out.
func (k *keeper) leaseOver(node string) bool {
	return k.stored.Epochs[node] == 0 && reached(k.Pass, &k.plan, k.Expiry(k.stored, view.Get[*ledger.Asked](k.View, "", node)))
}

// obeyed reports whether the node has carried out the stored ledger.
func (k *keeper) obeyed(node string) bool {
	obeyed := view.Get[*ledger.Obeyed](k.View, "", node)
	return obeyed != nil && obeyed.Version == k.version
}

func (k *keeper) exists(node string) bool {
	return k.View.Lifecycle(view.KeyFor[*corev1.Node]("", node)) != nil
}

func (k *keeper) silent(node string) bool { return view.Get[*reports.Silence](k.View, "", node) != nil }
