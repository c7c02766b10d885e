package store

import (
	"context"
	"errors"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The history reaches back at least one compactionPeriod or compactionBytes of
// changes, whichever is less, and at most twice as far.
const (
	compactionPeriod = 5 * time.Minute
	compactionBytes  = 32 << 20
	// Defragmenting holds up every request, so it waits until this much is to be won.
	wastedBytes = 64 << 20
)

func (s *Store) keepSmall(ctx context.Context) error {
	period := time.NewTicker(compactionPeriod)
	defer period.Stop()
	for mark := s.Revision(); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-period.C:
		case <-s.journal.grown:
			period.Reset(compactionPeriod)
		}
		previous := mark
		mark = s.Revision()
		if err := s.Compact(ctx, previous); err != nil && ctx.Err() == nil {
			s.log.Warn("the store was not compacted; it will be tried again", "cause", err)
		}
	}
}

// Compact gives this member's wasted space back to the disk. On the leader it first
// drops the history before a revision, for every member.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	free := s.freeDisk()
	if free < leastDiskBytes {
		return ErrDiskFull
	}
	if s.leader().Self && revision > s.member.KV().FirstRev() {
		_, err := s.client.Compact(ctx, revision, clientv3.WithCompactPhysical())
		if err != nil && !errors.Is(err, ErrCompacted) {
			return err
		}
	}
	// Defragmenting writes a second copy.
	size, used := s.member.Backend().Size(), s.member.Backend().SizeInUse()
	if size-used < max(wastedBytes, used) || free < used+leastDiskBytes {
		return nil
	}
	return s.member.Defragment()
}
