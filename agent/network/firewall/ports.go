package firewall

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/google/nftables"
)

// PortBlockers names, each with its cure, the chains that drop what comes in by default and have no rule for some of these TCP ports.
func PortBlockers(ports []uint16) (blockers []string, err error) {
	err = eachClosed(func(conn *nftables.Conn, chain *nftables.Chain, siblings []string) error {
		if *chain.Hooknum != *nftables.ChainHookInput {
			return nil
		}
		var cures []string
		shut := slices.DeleteFunc(slices.Clone(ports), func(port uint16) bool {
			return compares(conn, chain, siblings, binary.BigEndian.AppendUint16(nil, port))
		})
		for _, port := range shut {
			cures = append(cures, portCure(ownerOf(chain, siblings), chain, port))
		}
		if len(shut) > 0 {
			blockers = append(blockers, fmt.Sprintf("%s may drop the TCP ports %v; to let them pass, run: %s", describe(chain), shut, strings.Join(cures, " && ")))
		}
		return nil
	})
	return blockers, err
}

func portCure(owner string, chain *nftables.Chain, port uint16) string {
	switch owner {
	case firewalld:
		return fmt.Sprintf("firewall-cmd --permanent --add-port=%d/tcp && firewall-cmd --reload", port)
	case ufw:
		return fmt.Sprintf("ufw allow %d/tcp", port)
	case iptables:
		return fmt.Sprintf("iptables -I %s -p tcp --dport %d -j ACCEPT", chain.Name, port)
	}
	return fmt.Sprintf("nft insert rule %s %s %s tcp dport %d accept", families[chain.Table.Family], chain.Table.Name, chain.Name, port)
}
