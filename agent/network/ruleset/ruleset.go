// Package ruleset keeps the node's one nftables table, which translates
// Services and masquerades. Its rules do not name any Service: those are
// elements of sets, so neither a connection nor a change costs more when there
// are many. Every change is one transaction.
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
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
)

// TableName is that of our table, in the family ip.
const TableName = "coracle"

const (
	// elementsPerMessage keeps a list of elements within the 64 KiB of a netlink attribute.
	elementsPerMessage = 512
	// maxTransaction is a limit, not an allocation: a whole transaction must fit in the socket's buffer.
	maxTransaction = 256 << 20
)

var table = &nftables.Table{Family: nftables.TableFamilyIPv4, Name: TableName}

// Ruleset writes the table. It is not safe for concurrent use.
type Ruleset struct {
	plan   addressing.Plan
	dialed func(port uint32) error
	// conn lasts, since closing one waits until the kernel has freed what it removed.
	conn *nftables.Conn
	// intact says that the kernel has what the last Sync wrote.
	intact bool
	// members counts the elements of each sized set.
	members map[setID]int
	// addresses holds the elements of the sets nodes and fenced.
	addresses []element
}

// New returns a ruleset that has written nothing yet. It tells dialed the
// netlink port that its changes will be announced under.
func New(plan addressing.Plan, dialed func(port uint32) error) *Ruleset {
	return &Ruleset{plan: plan, dialed: dialed}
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

// Distrust makes the next Sync write the whole table.
func (r *Ruleset) Distrust() { r.intact = false }

// Sync gives the kernel the changes that led to the frontends, or, if it may not
// have what came before them, the whole table. It says which it did.
func (r *Ruleset) Sync(frontends *balance.Table, changes []balance.Change, nodeIPs, fencedIPs []netip.Addr) (whole bool, err error) {
	var d delta
	before := r.addresses
	r.addresses = append(addressElements(nodes, nodeIPs), addressElements(fenced, fencedIPs)...)
	if r.intact {
		d.replace(before, r.addresses)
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

// Close leaves the table in force.
func (r *Ruleset) Close() {
	if r.conn != nil {
		_ = r.conn.CloseLasting()
		r.conn = nil
	}
}

func (r *Ruleset) transact(queue func() error) (err error) {
	if r.conn == nil {
		if r.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(r.prepareSocket)); err != nil {
			return err
		}
	}
	if err = queue(); err == nil {
		err = r.conn.Flush()
	}
	if err != nil {
		// The socket may still hold replies to this transaction.
		r.Close()
		r.intact = false
	}
	return err
}

func (r *Ruleset) prepareSocket(conn *netlink.Conn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var address unix.Sockaddr
	if err := errors.Join(raw.Control(func(fd uintptr) { address, err = unix.Getsockname(int(fd)) }), err); err != nil {
		return err
	}
	return errors.Join(conn.SetWriteBuffer(maxTransaction), conn.SetReadBuffer(maxTransaction), r.dialed(address.(*unix.SockaddrNetlink).Pid))
}

// rewrite swaps whatever table the kernel has for a whole new one.
func (r *Ruleset) rewrite(frontends *balance.Table) error {
	elements := slices.Clone(r.addresses)
	for _, ip := range r.plan.PodIPs() {
		elements = append(elements, element{set: hairpins, key: ipBytes(ip) + ipBytes(ip)})
	}
	for f := range frontends.All() {
		elements = append(elements, elementsOf(f)...)
	}
	r.members = map[setID]int{}
	r.count(elements, 1)
	kept := readClients()
	// Adding the table first makes its deletion succeed also where there was none.
	r.conn.AddTable(table)
	r.conn.DelTable(table)
	return errors.Join(
		r.create(table, r.sized()),
		send(r.conn.SetAddElements, elements),
		sendTo(r.conn.SetAddElements, clients, kept))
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
	chains := append(pickChains(sized), fixedChains(r.plan)...)
	for i := range chains {
		chains[i].Table = t
		r.conn.AddChain(&chains[i].Chain)
	}
	r.fill(chains)
	return nil
}

func (r *Ruleset) fill(chains []chain) {
	for _, c := range chains {
		for _, exprs := range c.rules {
			r.conn.AddRule(&nftables.Rule{Table: c.Table, Chain: &c.Chain, Exprs: exprs})
		}
	}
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

// operation queues the addition or the removal of elements.
type operation func(*nftables.Set, []nftables.SetElement) error

func send(op operation, elements []element) error {
	bySet := map[setID][]nftables.SetElement{}
	for _, e := range elements {
		bySet[e.set] = append(bySet[e.set], e.encode())
	}
	var errs []error
	for set, members := range bySet {
		errs = append(errs, sendTo(op, set, members))
	}
	return errors.Join(errs...)
}

func sendTo(op operation, set setID, members []nftables.SetElement) error {
	var errs []error
	for part := range slices.Chunk(members, elementsPerMessage) {
		errs = append(errs, op(set.define(), part))
	}
	return errors.Join(errs...)
}

// Concerns says whether an announced change may have been to our table. Nil is a lost announcement.
func Concerns(m *netlink.Message) bool {
	if m == nil {
		return true
	}
	// Whatever the object, its first attribute names its table.
	const headerSize, tableAttribute = 4, 1
	if len(m.Data) < headerSize || m.Data[0] != byte(table.Family) {
		return false
	}
	attributes, err := netlink.NewAttributeDecoder(m.Data[headerSize:])
	for err == nil && attributes.Next() {
		if attributes.Type() == tableAttribute {
			return attributes.String() == TableName
		}
	}
	return false
}
