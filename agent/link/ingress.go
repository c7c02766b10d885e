package link

import (
	"maps"
	"slices"

	"coracle/proto"
)

// IngressRows returns the Ingresses and the Services that they use, by key, and the silent nodes.
func (t *Table) IngressRows() (rows map[string]*proto.Entry, silent []string) {
	if rows = t.ingressesWithServices(); len(rows) == 0 {
		return nil, nil
	}
	for _, peer := range column(t, (*proto.Entry).GetPeer) {
		if peer.GetSilent() {
			silent = append(silent, peer.GetName())
		}
	}
	slices.Sort(silent)
	return rows, silent
}

func (t *Table) ingressesWithServices() map[string]*proto.Entry {
	t.mu.RLock()
	defer t.mu.RUnlock()
	rows := maps.Clone(t.ingresses)
	for _, ingress := range t.ingresses {
		for _, route := range ingress.GetIngress().GetRoutes() {
			if service := t.shared[route.GetService()]; service != nil {
				rows[route.GetService()] = service
			}
		}
	}
	return rows
}
