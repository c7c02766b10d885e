package store

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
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

// Compact drops the history before a revision, and gives wasted space back to the disk.
func (s *Store) Compact(ctx context.Context, revision int64) error {
	if revision > s.member.KV().FirstRev() {
		_, err := s.client.Compact(ctx, revision, clientv3.WithCompactPhysical())
		if err != nil && !errors.Is(err, ErrCompacted) {
			return err
		}
	}
	size, used := s.member.Backend().Size(), s.member.Backend().SizeInUse()
	alarms := s.member.Alarms()
	if size-used < wastedBytes || size < 2*used && len(alarms) == 0 {
		return nil
	}
	if err := s.member.Defragment(); err != nil {
		return err
	}
	// etcd refuses writes from when it reaches its quota until it is told otherwise.
	for _, alarm := range alarms {
		if alarm.Alarm == etcdserverpb.AlarmType_NOSPACE {
			_, err := s.client.AlarmDisarm(ctx, (*clientv3.AlarmMember)(alarm))
			return err
		}
	}
	return nil
}
