package controlplane

import (
	"context"

	"coracle/controlplane/monitoring"
)

func (s *server) serveMonitoring(ctx context.Context) error {
	hasLeader := func() bool {
		leader, _, done := s.store.WatchLeader(ctx)
		done()
		return leader.Self || leader.Address.IsValid()
	}
	monitoring.Port{Authority: s.authority, Addresses: s.peers.Addresses, APIPort: s.Address.Port(), Metrics: &s.metrics, HasLeader: hasLeader}.Run(ctx, s.log)
	return nil
}
