package ruleset

import (
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// dynsetDelete is the kernel's NFT_DYNSET_OP_DELETE.
const dynsetDelete = 2

// A backend's address travels from one map to the next in the packet's priority.
// A register would do for the kernel, but `nft list ruleset` aborts on such a rule.
var (
	carried = meta(expr.MetaKeyPRIORITY)
	carry   = terms{&expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: first}}
	putDown = terms{
		&expr.Immediate{Register: register(2), Data: hostOrder(0)},
		&expr.Meta{Key: expr.MetaKeyPRIORITY, SourceRegister: true, Register: register(2)},
	}
)

// affinityRules send a client of the sets' frontends where it went before, as long as that backend stays.
func affinityRules(m match, p pool, sets []setID) []terms {
	if len(sets) == 0 {
		return nil
	}
	recall := rule(lookUp(clients, byAddress.key(sourceIP)...), carry)
	rules := []terms{rule(recall, notIn(p.stickyKeys(), m.key(carried)...), changeClient(dynsetDelete, 0), putDown)}
	for _, set := range sets {
		// An update gives a new client the drawn backend, and a known one only more time.
		remember := changeClient(unix.NFT_DYNSET_OP_UPDATE, time.Duration(set.seconds)*time.Second)
		rules = append(rules, rule(in(set, m.key()...), m.draw(p, set.size), carry, remember))
	}
	return append(rules, rule(recall, lookUp(p.sticky(), m.key(carried)...), putDown, translate))
}

func changeClient(operation uint32, timeout time.Duration) terms {
	return append(load(byAddress.key(sourceIP, carried)...),
		&expr.Dynset{SetName: clients.String(), Operation: operation, SrcRegKey: first, SrcRegData: register(4), Timeout: timeout})
}

// readClients returns the affinities that the kernel holds, each with the time it has left.
func readClients() []nftables.SetElement {
	// A socket of its own, so that a failure leaves no replies on the lasting
	// one. A table that is gone or mangled has no clients to keep.
	set := clients.define()
	entries, _ := new(nftables.Conn).GetSetElements(set)
	var kept []nftables.SetElement
	for _, entry := range entries {
		if len(entry.Key) == int(set.KeyType.Bytes) && len(entry.Val) == int(set.DataType.Bytes) && entry.Expires > 0 {
			kept = append(kept, nftables.SetElement{Key: entry.Key, Val: entry.Val, Timeout: entry.Expires})
		}
	}
	return kept
}
