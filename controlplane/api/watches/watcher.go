package watches

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/storage"
)

// bookmarkPeriod is how often a watch that allows it is told the current revision.
const bookmarkPeriod = time.Minute

// A watcher is one watch.
type watcher struct {
	*Source
	key     string
	options storage.ListOptions
	place   int64 // the revision up to which all is sent
	events  chan watch.Event
	stop    func()
}

func (w *watcher) ResultChan() <-chan watch.Event { return w.events }

func (w *watcher) Stop() { w.stop() }

// run returns only with an error.
func (w *watcher) run(ctx context.Context, initial bool) (err error) {
	if initial {
		err = w.sendExisting(ctx)
	}
	for err == nil {
		if err = w.follow(ctx, bookmarkPeriod); err == nil && w.options.Predicate.AllowWatchBookmarks {
			err = w.sendBookmark(ctx, nil)
		}
	}
	return err
}

func (w *watcher) sendExisting(ctx context.Context) error {
	list, all := w.NewList(), w.options.Predicate
	all.Limit, all.Continue = 0, ""
	err := w.Storage.GetList(ctx, w.key, storage.ListOptions{Predicate: all, Recursive: w.options.Recursive}, list)
	if err != nil {
		return err
	}
	if w.place, err = strconv.ParseInt(list.(metav1.ListInterface).GetResourceVersion(), 10, 64); err != nil {
		return err
	}
	err = meta.EachListItem(list, func(object runtime.Object) error { return w.send(ctx, watch.Added, object) })
	if err != nil || w.options.SendInitialEvents == nil || !all.AllowWatchBookmarks {
		return err
	}
	return w.sendBookmark(ctx, map[string]string{metav1.InitialEventsAnnotationKey: "true"})
}

// follow sends changes for a while.
func (w *watcher) follow(ctx context.Context, length time.Duration) error {
	waiting, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	for waiting.Err() == nil {
		changes, err := w.Store.Changes(waiting, w.place)
		if errors.Is(err, context.DeadlineExceeded) {
			break
		} else if err != nil {
			return err
		}
		told := false
		for _, change := range changes {
			if w.place = change.Kv.ModRevision; !w.covers(string(change.Kv.Key)) {
				continue
			}
			kind, object, err := w.eventOf(change)
			if err == nil && object != nil {
				told, err = true, w.send(ctx, kind, object)
			}
			if err != nil {
				return err
			}
		}
		if told {
			time.Sleep(restAfter(w.open.Load()))
		}
	}
	return ctx.Err()
}

func (w *watcher) covers(stored string) bool {
	key, ours := strings.CutPrefix(stored, w.Root)
	return ours && (key == w.key || w.options.Recursive && strings.HasPrefix(key, w.key))
}

// eventOf returns no object for a change that the watch's selectors hide. An object
// that enters their choice is added, and one that leaves it is deleted.
func (w *watcher) eventOf(change *mvccpb.Event) (watch.EventType, *shared, error) {
	var current *shared
	if change.Type == mvccpb.Event_PUT {
		var err error
		if current, err = w.chosen(change.Kv, change.Kv.ModRevision); err != nil {
			return "", nil, err
		}
	}
	switch {
	case change.PrevKv == nil:
		return watch.Added, current, nil
	case current != nil && w.options.Predicate.Empty():
		return watch.Modified, current, nil
	}
	previous, err := w.chosen(change.PrevKv, change.Kv.ModRevision)
	switch {
	case current == nil:
		return watch.Deleted, previous, err
	case previous == nil:
		return watch.Added, current, err
	}
	return watch.Modified, current, err
}

// chosen returns a stored object if the watch's selectors pick it.
func (w *watcher) chosen(stored *mvccpb.KeyValue, revision int64) (*shared, error) {
	object, err := w.recent.decode(stored, revision, w.Codec)
	if err != nil {
		return nil, err
	}
	selectors := w.options.Predicate
	selectors.GetAttrs = func(runtime.Object) (labels.Set, fields.Set, error) {
		return object.attributes(w.options.Predicate.GetAttrs)
	}
	if picked, err := selectors.Matches(object.Object); !picked {
		return nil, err
	}
	return object, nil
}

func (w *watcher) sendBookmark(ctx context.Context, annotations map[string]string) error {
	bookmark := w.New()
	bookmark.(metav1.Object).SetResourceVersion(strconv.FormatInt(w.place, 10))
	bookmark.(metav1.Object).SetAnnotations(annotations)
	return w.send(ctx, watch.Bookmark, bookmark)
}

func (w *watcher) send(ctx context.Context, kind watch.EventType, object runtime.Object) error {
	select {
	case w.events <- watch.Event{Type: kind, Object: object}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
