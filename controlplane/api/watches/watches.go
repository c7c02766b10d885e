// Package watches serves the API's watches from the store's journal. A change is decoded
// and encoded once for all of them. A slow reader has no queue: it keeps only its
// place, and fails once that is compacted.
package watches

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"

	"coracle/controlplane/store"
)

// bufferedEvents lets a response take several events before it is flushed.
const bufferedEvents = 64

// Source serves the watches of one resource.
type Source struct {
	Store *store.Store
	// Storage keeps the resource's objects in Store, with Root before each key.
	Storage      storage.Interface
	Root         string
	Codec        runtime.Codec
	New, NewList func() runtime.Object

	open   atomic.Int64
	recent recent
}

// Watch is that of storage.Interface.
func (s *Source) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	key, err := storage.PrepareKey("", key, options.Recursive)
	if err != nil {
		return nil, err
	}
	from, err := s.Storage.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	now := s.Store.Revision()
	// A client from before a restore would otherwise miss every change up to its revision.
	if from > uint64(now) {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("resource version %d is ahead of this cluster's; list again", from))
	}
	w := &watcher{Source: s, key: key, options: options, place: int64(from), events: make(chan watch.Event, bufferedEvents)}
	if from == 0 {
		w.place = now
	}
	initial := from == 0
	if options.SendInitialEvents != nil {
		initial = *options.SendInitialEvents
	}
	ctx, w.stop = context.WithCancel(ctx)
	go func() {
		s.open.Add(1)
		defer s.open.Add(-1)
		defer close(w.events)
		if err := w.run(ctx, initial); ctx.Err() == nil {
			_ = w.send(ctx, watch.Error, statusOf(err)) // it fails only if the reader has gone
		}
	}()
	return w, nil
}

func statusOf(err error) runtime.Object {
	var status *apierrors.StatusError
	if errors.Is(err, store.ErrCompacted) {
		status = apierrors.NewResourceExpired("the watch's resource version is too old; list again")
	} else if !errors.As(err, &status) {
		status = apierrors.NewInternalError(err)
	}
	return &status.ErrStatus
}

// restAfter spaces each watch's sends when there are many, so that a stream of
// changes costs each a flush now and then, and not one for every change.
func restAfter(watches int64) time.Duration {
	const few, perWatch, longest = 20, 100 * time.Microsecond, 100 * time.Millisecond
	return min(time.Duration(max(watches-few, 0))*perWatch, longest)
}
