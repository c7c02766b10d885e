// Package ruleset keeps the node's nftables tables: one that translates Services
// and masquerades, and one that enforces NetworkPolicies while there are any. No
// rule names a Service: those are elements of sets, so neither a connection nor
// a change costs more when there are many. Every change is one transaction.
package ruleset

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"

	"github.com/google/nftables"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/internal/tally"
)

// TableName is that of our table, in the family ip.
const TableName = "coracle"

var table = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: TableName}

// Ruleset writes the table. It is not safe for concurrent use.
type Ruleset struct {
	socket
	plan addressing.Plan
	// members counts the elements of each sized set.
	members map[setID]int
	// addresses holds the elements of the sets nodes and fenced.
	addresses tally.Tally[element]
}

// New returns a ruleset that has written nothing yet. It tells dialed the
// netlink port that its changes will be announced under.
func New(plan addressing.Plan, dialed func(port uint32) error) *Ruleset {
	r := &Ruleset{socket: socket{dialed: dialed}, plan: plan}
	r.CountNode(plan.Node, 1)
	return r
}

// CountNode notes one more node with an address, or one fewer, for the next Sync.
func (r *Ruleset) CountNode(ip netip.Addr, by int) {
	r.addresses.Count(element{set: nodes, key: ipBytes(ip)}, by)
}

// CountFenced does the same for a pod whose packets are dropped.
func (r *Ruleset) CountFenced(ip netip.Addr, by int) {
	r.addresses.Count(element{set: fenced, key: ipBytes(ip)}, by)
}

// Check tries the rules in a table that is gone again before any packet sees it.
func (r *Ruleset) Check() error {
	trial := &nftables.Table{Family: table.Family, Name: TableName + "-trial"}
	err := r.transact(func() error {
		err := r.create(trial, []setID{anyNode.sized(2, 0), anyNode.sized(2, 1)})
		r.conn.DelTable(trial)
		return err
	})
	if errors.Is(err, unix.EPERM) {
		return errors.New("not permitted to change nftables; run the agent as root")
	} else if err != nil {
		return fmt.Errorf("the kernel lacks an nftables feature (%w); use Linux 5.10 or later, with the modules "+
			"nf_tables, nft_chain_nat, nft_fib_ipv4, nft_masq, nft_nat, nft_numgen, nft_reject_ipv4 and nft_socket", firstCause(err))
	}
	return nil
}

// firstCause picks one error out of a failed transaction's, which has one for each message.
func firstCause(err error) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	return err
}

// Sync gives the kernel the changes that led to the frontends, or, if it may not
// have what came before them, the whole table. It says which it did.
func (r *Ruleset) Sync(frontends *balance.Table, changes []balance.Change) (whole bool, err error) {
	var d delta
	d.add, d.remove = r.addresses.Changes()
	if r.intact {
		for _, change := range changes {
			d.replace(elementsOf(change.Old), elementsOf(change.New))
		}
		// A failure means that someone has tampered, which the rewrite cures.
		if r.transact(func() error { return r.amend(d) }) == nil {
			return false, nil
		}
	}
	if err := r.transact(func() error { return r.rewrite(frontends) }); err != nil {
		return true, fmt.Errorf("write the nftables table %s: %w", TableName, firstCause(err))
	}
	r.intact = true
	return true, nil
}

// rewrite swaps whatever table the kernel has for a whole new one.
func (r *Ruleset) rewrite(frontends *balance.Table) error {
	elements := r.addresses.All()
	for _, ip := range r.plan.PodIPs() {
		elements = append(elements, element{set: hairpins, key: ipBytes(ip) + ipBytes(ip)})
	}
	for f := range frontends.All() {
		elements = append(elements, elementsOf(f)...)
	}
	r.members = map[setID]int{}
	r.count(elements, 1)
	kept := readClients()
	r.removeTable(table)
	return errors.Join(
		r.create(table, r.sized()),
		send(r.conn.SetAddElements, elements),
		sendTo(r.conn.SetAddElements, clients.define(), kept))
}

// create queues a table with all its sets and chains, and no elements.
func (r *Ruleset) create(t *nftables.Table, sized []setID) error {
	r.conn.AddTable(t)
	for _, id := range slices.Concat(fixedSets, sized) {
		set := id.define()
		set.Table = t
		if err := r.conn.AddSet(set, nil); err != nil {
			return err
		}
	}
	r.addChains(t, append(pickChains(sized), fixedChains(r.plan)...))
	return nil
}

// amend queues a change of elements, and of the sized sets that it fills or empties.
func (r *Ruleset) amend(d delta) error {
	before := r.sized()
	r.count(d.add, 1)
	r.count(d.remove, -1)
	after := r.sized()
	var errs []error
	for _, set := range after {
		if !slices.Contains(before, set) {
			errs = append(errs, r.conn.AddSet(set.define(), nil))
		}
	}
	errs = append(errs, send(r.conn.SetDeleteElements, d.remove), send(r.conn.SetAddElements, d.add))
	if !slices.Equal(before, after) {
		old := pickChains(before)
		for i, c := range pickChains(after) {
			if !reflect.DeepEqual(c, old[i]) {
				r.conn.FlushChain(&c.Chain)
				r.fill([]chain{c})
			}
		}
	}
	for _, set := range before {
		if !slices.Contains(after, set) {
			r.conn.DelSet(set.define())
		}
	}
	return errors.Join(errs...)
}

func (r *Ruleset) count(elements []element, by int) {
	for _, e := range elements {
		if e.set.size == 0 {
			continue
		}
		if r.members[e.set] += by; r.members[e.set] == 0 {
			delete(r.members, e.set)
		}
	}
}

func (r *Ruleset) sized() []setID {
	return slices.SortedFunc(maps.Keys(r.members), func(a, b setID) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.size, b.size), cmp.Compare(a.seconds, b.seconds))
	})
}

func send(op operation, elements []element) error {
	bySet := map[setID][]nftables.SetElement{}
	for _, e := range elements {
		bySet[e.set] = append(bySet[e.set], e.encode())
	}
	var errs []error
	for set, members := range bySet {
		errs = append(errs, sendTo(op, set.define(), members))
	}
	return errors.Join(errs...)
}
