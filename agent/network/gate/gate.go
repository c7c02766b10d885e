// Package gate keeps a fenced pod's gate: an nftables table in the pod's own
// namespace, which passes packets only while one element of a set is within its
// timeout. So the kernel shuts it, with or without an agent. Loopback stays open.
package gate

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// TableName is that of the gate's table, in the family inet.
const TableName = "coracle-fence"

const loopbackIndex = 1

var (
	table = &nftables.Table{Family: nftables.TableFamilyINet, Name: TableName}
	// lease has one rule, which names the ticket in force, or none.
	lease  = &nftables.Chain{Table: table, Name: "lease"}
	accept = &expr.Verdict{Kind: expr.VerdictAccept}

	hostOrder = binaryutil.NativeEndian.PutUint32
)

// tickets has a fixed ID, or the library would draw one from a counter that has no lock.
func tickets() *nftables.Set {
	return &nftables.Set{Table: table, Name: "tickets", ID: 1, KeyType: nftables.TypeMark, KeyByteOrder: binaryutil.NativeEndian, HasTimeout: true}
}

// Gate is a way to the gate of one namespace. Each change is one transaction.
// It is not safe for concurrent use.
type Gate struct {
	namespace string
	// conn lasts, since closing one waits until the kernel has freed what it removed.
	conn *nftables.Conn
}

// In returns the gate of the network namespace at a path, whether or not it has one yet.
func In(namespace string) *Gate { return &Gate{namespace: namespace} }

// Installed asks the kernel whether the gate is there.
func (g *Gate) Installed() (installed bool, err error) {
	err = g.transact(func() error {
		tables, err := g.conn.ListTablesOfFamily(table.Family)
		for _, found := range tables {
			installed = installed || found.Name == TableName
		}
		return err
	})
	return installed, err
}

// Install makes the gate. Unless openFor is zero, it is open for that long.
func (g *Gate) Install(openFor time.Duration) error {
	return g.transact(func() error {
		g.remove()
		g.conn.AddTable(table)
		g.conn.AddChain(lease)
		g.hook("input", nftables.ChainHookInput, expr.MetaKeyIIF)
		g.hook("output", nftables.ChainHookOutput, expr.MetaKeyOIF)
		if err := g.conn.AddSet(tickets(), nil); err != nil || openFor == 0 {
			return err
		}
		g.point(0)
		return g.start(0, openFor)
	})
}

// Remove leaves the pod with no gate.
func (g *Gate) Remove() error {
	return g.transact(func() error { g.remove(); return nil })
}

// Start starts a new ticket's timeout, and opens nothing.
func (g *Gate) Start(ticket uint32, timeout time.Duration) error {
	return g.transact(func() error { return g.start(ticket, timeout) })
}

// Point passes packets for what is left of the ticket's timeout.
func (g *Gate) Point(ticket uint32) error {
	return g.transact(func() error { g.point(ticket); return nil })
}

// Shut stops packets at once.
func (g *Gate) Shut() error {
	return g.transact(func() error { g.conn.FlushChain(lease); return nil })
}

// Close lets go of the namespace, and leaves the gate in force.
func (g *Gate) Close() {
	if g.conn != nil {
		_ = g.conn.CloseLasting()
		g.conn = nil
	}
}

// remove adds the table first, so that its deletion succeeds also where there was none.
func (g *Gate) remove() {
	g.conn.AddTable(table)
	g.conn.DelTable(table)
}

func (g *Gate) hook(name string, hook *nftables.ChainHook, link expr.MetaKey) {
	chain := g.conn.AddChain(&nftables.Chain{
		Table: table, Name: name, Type: nftables.ChainTypeFilter, Hooknum: hook, Priority: nftables.ChainPriorityRaw, Policy: new(nftables.ChainPolicyDrop),
	})
	g.addRule(chain, &expr.Meta{Key: link, Register: 1}, &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: hostOrder(loopbackIndex)}, accept)
	g.addRule(chain, &expr.Verdict{Kind: expr.VerdictJump, Chain: lease.Name})
}

func (g *Gate) start(ticket uint32, timeout time.Duration) error {
	// To the kernel, which counts in milliseconds, zero is for ever.
	if timeout < time.Millisecond {
		return fmt.Errorf("a lease of %s is too short", timeout)
	}
	return g.conn.SetAddElements(tickets(), []nftables.SetElement{{Key: hostOrder(ticket), Timeout: timeout}})
}

// point loads the ticket as (mark & 0) ^ ticket, since nft cannot list a rule that looks up a bare constant.
func (g *Gate) point(ticket uint32) {
	g.conn.FlushChain(lease)
	g.addRule(lease,
		&expr.Meta{Key: expr.MetaKeyMARK, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: hostOrder(0), Xor: hostOrder(ticket)},
		&expr.Lookup{SourceRegister: 1, SetName: tickets().Name}, accept)
}

func (g *Gate) addRule(chain *nftables.Chain, terms ...expr.Any) {
	g.conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: terms})
}

func (g *Gate) transact(queue func() error) (err error) {
	if g.conn == nil {
		err = g.dial()
	}
	if err == nil {
		err = queue()
	}
	if err == nil {
		err = g.conn.Flush()
	}
	if err == nil {
		return nil
	}
	// The socket may still hold replies to this transaction.
	g.Close()
	if errno, found := errors.AsType[unix.Errno](err); found {
		err = errno
	}
	return fmt.Errorf("use the pod's nftables table %s: %w", TableName, err)
}

func (g *Gate) dial() error {
	namespace, err := os.Open(g.namespace)
	if err != nil {
		return err
	}
	defer namespace.Close()
	g.conn, err = nftables.New(nftables.AsLasting(), nftables.WithNetNSFd(int(namespace.Fd())))
	return err
}
