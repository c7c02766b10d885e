package firewall

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/google/nftables"

	"coracle/agent/network/addressing"
)

// The programs that may own a chain.
const (
	firewalld = "firewalld"
	ufw       = "ufw"
	docker    = "Docker"
	iptables  = "iptables"
	nft       = "nft"
)

func ownerOf(chain *nftables.Chain, siblings []string) string {
	switch {
	case chain.Table.Name == firewalld:
		return firewalld
	case slices.Contains(siblings, "ufw-user-forward"):
		return ufw
	case chain.Name == "FORWARD" && chain.Table.Family == nftables.TableFamilyIPv4 && slices.Contains(siblings, "DOCKER-USER"):
		return docker
	case chain.Table.Name == "filter" && (chain.Name == "FORWARD" || chain.Name == "INPUT"):
		return iptables
	}
	return nft
}

// cure returns the shell commands that let pod traffic, and the tunnel that may carry it, through a chain.
func cure(owner string, chain *nftables.Chain, pods netip.Prefix) string {
	input := *chain.Hooknum == *nftables.ChainHookInput
	switch owner {
	case firewalld:
		return fmt.Sprintf("firewall-cmd --permanent --zone=trusted --add-source=%s && firewall-cmd --permanent --add-port=%d/udp && firewall-cmd --reload", pods, addressing.TunnelPort)
	case ufw:
		return fmt.Sprintf("ufw allow from %[1]s && ufw route allow from %[1]s && ufw route allow to %[1]s && ufw allow %[2]d/udp", pods, addressing.TunnelPort)
	case iptables, docker:
		other := "-d " + pods.String()
		if input {
			other = fmt.Sprintf("-p udp --dport %d", addressing.TunnelPort)
		}
		return fmt.Sprintf("iptables -I %[1]s -s %[2]s -j ACCEPT && iptables -I %[1]s %[3]s -j ACCEPT", chain.Name, pods, other)
	}
	other := "ip daddr " + pods.String()
	if input {
		other = fmt.Sprintf("udp dport %d", addressing.TunnelPort)
	}
	insert := fmt.Sprintf("nft insert rule %s %s %s", families[chain.Table.Family], chain.Table.Name, chain.Name)
	return fmt.Sprintf("%[1]s ip saddr %[2]s accept && %[1]s %[3]s accept", insert, pods, other)
}
