package store

import (
	"context"
	"errors"
	"slices"
	"sort"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/mvcc"

	"coracle/internal/wakeup"
)

// ErrCompacted says that a revision is older than the history that is kept.
var ErrCompacted = rpctypes.ErrCompacted

// journalBytes bounds the changes that are kept in memory.
const journalBytes = 2 << 20

// A journal keeps the latest changes in memory for every watch to share. etcd
// serves a watch that starts even one revision back only on its next 100 ms
// tick, and a client that lists and then watches nearly always starts there.
type journal struct {
	kv mvcc.WatchableKV
	// grown is signalled each time that enough is written to warrant a compaction.
	grown wakeup.Signal

	mu          sync.Mutex
	events      []*mvccpb.Event // every change after floor, up to head
	floor, head int64
	bytes       int
	written     int           // bytes since grown was last signalled
	advanced    chan struct{} // closed and replaced when head grows
}

func newJournal(kv mvcc.WatchableKV) *journal {
	now := kv.Rev()
	return &journal{kv: kv, floor: now, head: now, grown: wakeup.New(), advanced: make(chan struct{})}
}

func (j *journal) run(ctx context.Context) error {
	for {
		err := j.follow(ctx, j.head, func(events []*mvccpb.Event) bool {
			j.append(events)
			return true
		})
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, ErrCompacted):
			j.skipTo(j.kv.Rev())
		default:
			return err
		}
	}
}

func (j *journal) changes(ctx context.Context, after int64) (events []*mvccpb.Event, err error) {
	for {
		j.mu.Lock()
		floor, advanced := j.floor, j.advanced
		if after >= floor {
			events = slices.Clone(j.events[j.firstAfter(after):])
		}
		j.mu.Unlock()
		if after < floor {
			err = j.follow(ctx, after, func(old []*mvccpb.Event) bool {
				events = old
				return false
			})
		}
		if len(events) > 0 || err != nil {
			return events, err
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// follow hands etcd's changes after a revision to take, until that returns false.
func (j *journal) follow(ctx context.Context, after int64, take func([]*mvccpb.Event) bool) error {
	stream := j.kv.NewWatchStream()
	defer stream.Close()
	if _, err := stream.Watch(ctx, clientv3.AutoWatchID, []byte{0}, []byte{}, after+1); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case response := <-stream.Chan():
			mvcc.ReportEventReceived(len(response.Events))
			if response.CompactRevision != 0 {
				return ErrCompacted
			}
			events, err := j.withPrevious(ctx, response.Events)
			if err != nil || len(events) > 0 && !take(events) {
				return err
			}
		}
	}
}

// withPrevious adds to each event the value that it replaced.
func (j *journal) withPrevious(ctx context.Context, events []*mvccpb.Event) ([]*mvccpb.Event, error) {
	whole := make([]*mvccpb.Event, len(events))
	for i, event := range events {
		whole[i] = &mvccpb.Event{Type: event.Type, Kv: event.Kv}
		if event.Kv.CreateRevision == event.Kv.ModRevision {
			continue
		}
		before, err := j.kv.Range(ctx, event.Kv.Key, nil, mvcc.RangeOptions{Rev: event.Kv.ModRevision - 1})
		if errors.Is(err, mvcc.ErrCompacted) {
			return nil, ErrCompacted
		} else if err != nil {
			return nil, err
		}
		if len(before.KVs) > 0 {
			whole[i].PrevKv = before.KVs[0]
		}
	}
	return whole, nil
}

func (j *journal) append(events []*mvccpb.Event) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Trimming first keeps even a huge batch until the next one, for the watches that wait.
	for j.bytes > journalBytes {
		j.floor = j.events[0].Kv.ModRevision
		oldest := j.events[:j.firstAfter(j.floor)]
		j.bytes -= weigh(oldest)
		clear(oldest)
		j.events = j.events[len(oldest):]
	}
	j.events = append(j.events, events...)
	j.bytes += weigh(events)
	if j.written += weigh(events); j.written > compactionBytes {
		j.written = 0
		j.grown.Raise()
	}
	j.advance(lastRevision(events))
}

func (j *journal) skipTo(revision int64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.events, j.bytes, j.floor = nil, 0, revision
	j.advance(revision)
}

func (j *journal) advance(head int64) {
	j.head = head
	close(j.advanced)
	j.advanced = make(chan struct{})
}

func (j *journal) firstAfter(revision int64) int {
	return sort.Search(len(j.events), func(i int) bool { return j.events[i].Kv.ModRevision > revision })
}

func lastRevision(events []*mvccpb.Event) int64 { return events[len(events)-1].Kv.ModRevision }

// weigh estimates the memory that events hold.
func weigh(events []*mvccpb.Event) (bytes int) {
	const overhead = 400
	for _, event := range events {
		bytes += overhead + len(event.Kv.Value) + len(event.PrevKv.GetValue())
	}
	return bytes
}
