package store

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// progressPeriod is how often a watch that asked for it is told the current revision.
const progressPeriod = time.Minute

// A watcher serves the client's watches from the journal. Nothing is queued for a
// slow reader: it keeps only its place, and fails once that is compacted.
type watcher struct {
	clientv3.Watcher
	journal *journal
}

// Watch honours the options for a range, a revision and progress. Every event has its previous value.
func (w watcher) Watch(ctx context.Context, key string, options ...clientv3.OpOption) clientv3.WatchChan {
	request := clientv3.OpGet(key, options...)
	after := request.Rev() - 1
	if after < 0 {
		after = w.journal.kv.Rev()
	}
	responses := make(chan clientv3.WatchResponse)
	go func() {
		defer close(responses)
		for {
			response := w.next(ctx, request, after)
			if ctx.Err() != nil {
				return
			}
			after = response.Header.Revision
			if response.IsProgressNotify() && !request.IsProgressNotify() {
				continue
			}
			select {
			case responses <- response:
			case <-ctx.Done():
				return
			}
			if response.Canceled {
				return
			}
		}
	}()
	return responses
}

// next returns the next changes in the watched range, or after progressPeriod none.
func (w watcher) next(ctx context.Context, request clientv3.Op, after int64) clientv3.WatchResponse {
	ctx, cancel := context.WithTimeout(ctx, progressPeriod)
	defer cancel()
	response := clientv3.WatchResponse{Header: &etcdserverpb.ResponseHeader{Revision: after}}
	for len(response.Events) == 0 && ctx.Err() == nil {
		events, err := w.journal.changes(ctx, response.Header.Revision)
		if err != nil {
			response.Canceled = ctx.Err() == nil
			if errors.Is(err, ErrCompacted) {
				response.CompactRevision = response.Header.Revision + 1
			}
			break
		}
		response.Header.Revision = lastRevision(events)
		response.Events = slices.DeleteFunc(events, func(event *clientv3.Event) bool { return !covers(request, event.Kv.Key) })
	}
	return response
}

func covers(request clientv3.Op, key []byte) bool {
	start, end := request.KeyBytes(), request.RangeBytes()
	if len(end) == 0 {
		return bytes.Equal(key, start)
	}
	unbounded := bytes.Equal(end, []byte{0})
	return bytes.Compare(key, start) >= 0 && (unbounded || bytes.Compare(key, end) < 0)
}
