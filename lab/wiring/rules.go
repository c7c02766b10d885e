package wiring

import (
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

func (n Network) table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: "coracle-" + n.Bridge}
}

// addRules masquerades what leaves the lab, and keeps other machines from
// opening connections into it.
func (n Network) addRules() error {
	var batch nftables.Conn
	table := batch.AddTable(n.table())
	batch.FlushTable(table)
	leaving := batch.AddChain(&nftables.Chain{
		Table: table, Name: "leaving", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPostrouting, Priority: nftables.ChainPriorityNATSource,
	})
	batch.AddRule(&nftables.Rule{Table: table, Chain: leaving, Exprs: append(
		n.crossing(expr.MetaKeyIIFNAME, expr.MetaKeyOIFNAME), &expr.Masq{})})
	entering := batch.AddChain(&nftables.Chain{
		Table: table, Name: "entering", Type: nftables.ChainTypeFilter,
		Hooknum: nftables.ChainHookForward, Priority: nftables.ChainPriorityFilter,
	})
	replies, none := binaryutil.NativeEndian.PutUint32(expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), make([]byte, 4)
	batch.AddRule(&nftables.Rule{Table: table, Chain: entering, Exprs: append(
		n.crossing(expr.MetaKeyOIFNAME, expr.MetaKeyIIFNAME),
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: replies, Xor: none},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: none},
		&expr.Verdict{Kind: expr.VerdictDrop})})
	if err := batch.Flush(); err != nil {
		return fmt.Errorf("add nftables rules (try `modprobe -a nf_tables nft_masq nft_ct`): %w", err)
	}
	return n.passFirewall()
}

// crossing matches packets with the bridge on one side and another link on the other.
func (n Network) crossing(bridgeSide, otherSide expr.MetaKey) []expr.Any {
	name := linkName(n.Bridge)
	return append(metaIs(bridgeSide, expr.CmpOpEq, name), metaIs(otherSide, expr.CmpOpNeq, name)...)
}

func metaIs(key expr.MetaKey, op expr.CmpOp, value []byte) []expr.Any {
	return []expr.Any{&expr.Meta{Key: key, Register: 1}, &expr.Cmp{Op: op, Register: 1, Data: value}}
}

func verdict(kind expr.VerdictKind, chain string) []expr.Any {
	return []expr.Any{&expr.Verdict{Kind: kind, Chain: chain}}
}

func linkName(name string) []byte {
	return append([]byte(name), make([]byte, unix.IFNAMSIZ-len(name))...)
}

func deleteTable(table *nftables.Table) error {
	var batch nftables.Conn
	tables, err := batch.ListTables()
	if slices.ContainsFunc(tables, func(t *nftables.Table) bool { return t.Name == table.Name && t.Family == table.Family }) {
		batch.DelTable(table)
		err = batch.Flush()
	}
	// A kernel without nftables has no table to delete.
	if err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EPROTONOSUPPORT) {
		return fmt.Errorf("delete nftables table %s: %w", table.Name, err)
	}
	return nil
}

func (n Network) removeRules() error {
	if err := errors.Join(deleteTable(n.table()), deleteTable(n.partitionTable()), deleteTable(n.aliasTable())); err != nil {
		return err
	}
	chain := forwardChain()
	for _, side := range []string{"-i", "-o"} {
		if n.accepted(chain, side) {
			if err := n.changeForwardChain("-D", side); err != nil {
				return err
			}
		}
	}
	return nil
}

// passFirewall accepts the bridge's traffic in iptables where Docker or ufw has
// made it drop by default: an accept in our own table cannot override that.
func (n Network) passFirewall() error {
	chain := forwardChain()
	for _, side := range []string{"-i", "-o"} {
		if strings.Contains(chain, "-P FORWARD DROP") && !n.accepted(chain, side) {
			if err := n.changeForwardChain("-I", side); err != nil {
				return err
			}
		}
	}
	return nil
}

// forwardChain is empty on a machine without iptables.
func forwardChain() string {
	rules, _ := exec.Command("iptables", "-w", "-S", "FORWARD").Output()
	return string(rules)
}

func (n Network) accepted(chain, side string) bool {
	return strings.Contains(chain, fmt.Sprintf("-A FORWARD %s %s -j ACCEPT", side, n.Bridge))
}

func (n Network) changeForwardChain(verb, side string) error {
	cmd := exec.Command("iptables", "-w", verb, "FORWARD", side, n.Bridge, "-j", "ACCEPT")
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", cmd, err, output)
	}
	return nil
}
