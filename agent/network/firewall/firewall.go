// Package firewall deals with other programs' nftables chains that drop pod
// traffic, which no accept in our own table can override. It opens the chain
// that Docker closes as a side effect. The others are the user's to open.
package firewall

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"coracle/agent/network/ruleset"
)

// Check names a chain that drops what it was not told to accept and that has no
// rule for the cluster's pod range, and says how to cure it. It returns "" if there is none.
func Check(pods netip.Prefix) (string, error) {
	blockers, err := findBlockers(pods, admit)
	if len(blockers) == 0 {
		return "", err
	}
	return blockers[0], err
}

// Blockers names every chain that Check would, and leaves Docker's as it is.
func Blockers(pods netip.Prefix) ([]string, error) {
	return findBlockers(pods, func(*nftables.Conn, *nftables.Chain, netip.Prefix) error { return nil })
}

func findBlockers(pods netip.Prefix, openDockers func(*nftables.Conn, *nftables.Chain, netip.Prefix) error) (blockers []string, err error) {
	// A rule compares either all four bytes or only those that the range fixes.
	whole := pods.Addr().AsSlice()
	short := whole[:(pods.Bits()+7)/8]
	err = eachClosed(func(conn *nftables.Conn, chain *nftables.Chain, siblings []string) error {
		switch owner := ownerOf(chain, siblings); {
		case compares(conn, chain, siblings, whole, short):
		case owner == docker && readable(conn, chain):
			if err := openDockers(conn, chain, pods); err != nil {
				return fmt.Errorf("let pod traffic through Docker's chain %s: %w", chain.Name, err)
			}
		default:
			blockers = append(blockers, fmt.Sprintf("%s drops pod traffic; to let it pass, run: %s", describe(chain), cure(owner, chain, pods)))
		}
		return nil
	})
	return blockers, err
}

// eachClosed visits the chains that drop what they were not told to accept.
func eachClosed(visit func(conn *nftables.Conn, chain *nftables.Chain, siblings []string) error) error {
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer func() { _ = conn.CloseLasting() }()
	chains, err := conn.ListChains()
	if err != nil {
		return fmt.Errorf("list the host's firewall chains: %w", err)
	}
	for _, chain := range chains {
		if closed(chain) {
			if err := visit(conn, chain, chainNames(chain.Table, chains)); err != nil {
				return err
			}
		}
	}
	return nil
}

func describe(chain *nftables.Chain) string {
	return fmt.Sprintf("chain %s of the nftables table %s %s", chain.Name, families[chain.Table.Family], chain.Table.Name)
}

var families = map[nftables.TableFamily]string{nftables.TableFamilyIPv4: "ip", nftables.TableFamilyINet: "inet"}

func closed(chain *nftables.Chain) bool {
	if families[chain.Table.Family] == "" || chain.Table.Name == ruleset.TableName || chain.Hooknum == nil || chain.Type != nftables.ChainTypeFilter {
		return false
	}
	if *chain.Hooknum != *nftables.ChainHookForward && *chain.Hooknum != *nftables.ChainHookInput {
		return false
	}
	// firewalld's policy is to accept, but its last rule rejects.
	return chain.Table.Name == firewalld || chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
}

// compares says whether a chain, or one that it leads to, has a rule about one of the values.
func compares(conn *nftables.Conn, start *nftables.Chain, siblings []string, values ...[]byte) bool {
	queue := []string{start.Name}
	if start.Table.Name == firewalld {
		// Its zones are reached through verdict maps too.
		queue = siblings
	}
	for i := 0; i < len(queue); i++ {
		// A chain that the library cannot decode shows no cure.
		rules, _ := conn.GetRules(start.Table, &nftables.Chain{Name: queue[i]})
		for _, rule := range rules {
			for _, term := range rule.Exprs {
				if cmp, ok := term.(*expr.Cmp); ok && slices.ContainsFunc(values, func(value []byte) bool { return bytes.Equal(cmp.Data, value) }) {
					return true
				}
				if verdict, ok := term.(*expr.Verdict); ok && verdict.Chain != "" && !slices.Contains(queue, verdict.Chain) {
					queue = append(queue, verdict.Chain)
				}
			}
		}
	}
	return false
}

// readable guards admit: rules that we could not find again, we would append for ever.
func readable(conn *nftables.Conn, chain *nftables.Chain) bool {
	_, err := conn.GetRules(chain.Table, chain)
	return err == nil
}

// admit appends, so that every rule of Docker's or the user's still comes first.
// The rules have the form that iptables reads as -s and -d.
func admit(conn *nftables.Conn, chain *nftables.Chain, pods netip.Prefix) error {
	const sourceOffset, destinationOffset = 12, 16
	for _, offset := range []uint32{sourceOffset, destinationOffset} {
		conn.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, UserData: marked(), Exprs: []expr.Any{
			&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: offset, Len: 4},
			&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: net.CIDRMask(pods.Bits(), 32), Xor: make([]byte, 4)},
			&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: pods.Addr().AsSlice()},
			&expr.Counter{},
			&expr.Verdict{Kind: expr.VerdictAccept},
		}})
	}
	return conn.Flush()
}

func chainNames(table *nftables.Table, all []*nftables.Chain) []string {
	var names []string
	for _, chain := range all {
		if chain.Table.Name == table.Name && chain.Table.Family == table.Family {
			names = append(names, chain.Name)
		}
	}
	return names
}
