package firewall

import (
	"github.com/google/nftables"
	"github.com/google/nftables/userdata"
)

// comment marks the rules that admit puts in another program's chain.
const comment = "coracle"

func marked() []byte { return userdata.AppendString(nil, userdata.TypeComment, comment) }

// Withdraw takes our rules out of Docker's chain again.
func Withdraw() error {
	conn := new(nftables.Conn)
	chains, err := conn.ListChains()
	if err != nil {
		return err
	}
	for _, chain := range chains {
		if chain.Name != "FORWARD" {
			continue
		}
		rules, _ := conn.GetRules(chain.Table, chain) // we add nothing to a chain that we cannot read
		for _, rule := range rules {
			if text, _ := userdata.GetString(rule.UserData, userdata.TypeComment); text != comment {
				continue
			}
			if err := conn.DelRule(rule); err != nil {
				return err
			}
		}
	}
	return conn.Flush()
}
