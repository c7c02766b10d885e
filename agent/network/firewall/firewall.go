// Package firewall finds another program's nftables chain that drops pod
// traffic. No accept of ours can override such a drop, so the user must be told.
package firewall

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"coracle/agent/network/addressing"
	"coracle/agent/network/ruleset"
)

// Blocker names a chain that drops what it was not told to accept, in a table
// that does not mention our links, and says how to cure it. It returns "" if there is none.
func Blocker() (string, error) {
	conn := new(nftables.Conn)
	chains, err := conn.ListChains()
	if err != nil {
		return "", fmt.Errorf("list the host's firewall chains: %w", err)
	}
	for _, chain := range chains {
		if closed(chain) && !admitsUs(conn, chain, chains) {
			return fmt.Sprintf("chain %s of the nftables table %s %s drops pod traffic; to let it pass, run: %s",
				chain.Name, families[chain.Table.Family], chain.Table.Name, cure(chain, chains)), nil
		}
	}
	return "", nil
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
	return chain.Table.Name == "firewalld" || chain.Policy != nil && *chain.Policy == nftables.ChainPolicyDrop
}

// admitsUs says whether a chain, or one that it leads to, has a rule about our links.
func admitsUs(conn *nftables.Conn, start *nftables.Chain, all []*nftables.Chain) bool {
	queue := []string{start.Name}
	if start.Table.Name == "firewalld" {
		// Its zones are reached through verdict maps too.
		queue = chainNames(start.Table, all)
	}
	for i := 0; i < len(queue); i++ {
		// A chain that the library cannot decode shows no cure.
		rules, _ := conn.GetRules(start.Table, &nftables.Chain{Name: queue[i]})
		for _, rule := range rules {
			for _, term := range rule.Exprs {
				if cmp, ok := term.(*expr.Cmp); ok && bytes.HasPrefix(cmp.Data, []byte(addressing.LinkPrefix)) {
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

func chainNames(table *nftables.Table, all []*nftables.Chain) []string {
	var names []string
	for _, chain := range all {
		if chain.Table.Name == table.Name && chain.Table.Family == table.Family {
			names = append(names, chain.Name)
		}
	}
	return names
}

func cure(chain *nftables.Chain, all []*nftables.Chain) string {
	const links = addressing.LinkPrefix
	siblings := chainNames(chain.Table, all)
	var in, out string
	switch {
	case chain.Table.Name == "firewalld":
		return "firewall-cmd --permanent --zone=trusted --add-interface=" + links + "+ && firewall-cmd --reload"
	case slices.ContainsFunc(siblings, func(name string) bool { return strings.HasPrefix(name, "ufw-user-") }):
		return fmt.Sprintf("ufw allow in on %[1]s+ && ufw route allow in on %[1]s+ && ufw route allow out on %[1]s+", links)
	case chain.Table.Name == "filter" && (chain.Name == "FORWARD" || chain.Name == "INPUT"):
		in = fmt.Sprintf("iptables -I %s -i %s+ -j ACCEPT", chain.Name, links)
		out = fmt.Sprintf("iptables -I %s -o %s+ -j ACCEPT", chain.Name, links)
	default:
		insert := fmt.Sprintf("nft insert rule %s %s %s", families[chain.Table.Family], chain.Table.Name, chain.Name)
		in, out = fmt.Sprintf("%s iifname '%s*' accept", insert, links), fmt.Sprintf("%s oifname '%s*' accept", insert, links)
	}
	if *chain.Hooknum == *nftables.ChainHookInput {
		return in
	}
	return in + " && " + out
}
