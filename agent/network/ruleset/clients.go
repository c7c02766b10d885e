package ruleset

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/google/nftables"

	"coracle/agent/network/balance"
)

// forgetClients ends the affinities to the backends that the changes took away.
func (r *Ruleset) forgetClients(frontends *balance.Table, changes []balance.Change) error {
	if !slices.ContainsFunc(changes, func(c balance.Change) bool { return c.Old != nil && c.Old.AffinitySeconds > 0 }) {
		return nil
	}
	return r.transact(func() error {
		_, stale, err := r.readClients(frontends)
		if err != nil {
			return err
		}
		return sendTo(r.conn.SetDeleteElements, clients, stale)
	})
}

// readClients sorts the kernel's affinities by whether they still hold.
func (r *Ruleset) readClients(frontends *balance.Table) (valid, stale []nftables.SetElement, err error) {
	// A socket of its own, so that a failure leaves no replies on the lasting one.
	entries, err := new(nftables.Conn).GetSetElements(clients.define())
	for _, entry := range entries {
		if len(entry.Key) != 16 || len(entry.Val) != 8 || entry.Expires <= 0 {
			continue
		}
		key := balance.Key{IP: netip.AddrFrom4([4]byte(entry.Key)), Protocol: entry.Key[4], Port: binary.BigEndian.Uint16(entry.Key[8:])}
		backend := netip.AddrPortFrom(netip.AddrFrom4([4]byte(entry.Val)), binary.BigEndian.Uint16(entry.Val[4:]))
		f := frontends.Get(key)
		if f == nil {
			key.IP = balance.AnyLocal
			f = frontends.Get(key)
		}
		client := netip.AddrFrom4([4]byte(entry.Key[12:]))
		inside := r.plan.Pods.Contains(client) || client == r.plan.Node || client.IsLoopback()
		if f.Serves(backend, inside) && f.AffinitySeconds > 0 {
			valid = append(valid, nftables.SetElement{Key: entry.Key, Val: entry.Val, Timeout: entry.Expires})
		} else {
			stale = append(stale, nftables.SetElement{Key: entry.Key})
		}
	}
	return valid, stale, err
}
