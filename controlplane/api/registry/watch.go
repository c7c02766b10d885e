package registry

import (
	"bytes"
	"context"
	"io"
	"time"

	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	keptEncodings, largestKeptEncoding = 512, 32 << 10
	// An encoding as a table holds the object's age, so it must not be kept for long.
	encodingLifetime = time.Second
)

// encodings lets the watches that are sent one change encode it once between them.
var encodings = cache.NewLRUExpireCache(keptEncodings)

type encodingKey struct {
	object  types.UID
	version string
	form    runtime.Identifier // the event's type, the API version and the media type
}

func (r *resource) Watch(ctx context.Context, options *metainternalversion.ListOptions) (watch.Interface, error) {
	changes, err := r.Store.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	shared := &sharedWatch{Interface: changes, events: make(chan watch.Event, cap(changes.ResultChan()))}
	go shared.run(ctx)
	return shared, nil
}

// A sharedWatch is buffered, unlike watch.Filter, because a response is flushed whenever no event waits.
type sharedWatch struct {
	watch.Interface
	events chan watch.Event
}

func (w *sharedWatch) ResultChan() <-chan watch.Event { return w.events }

func (w *sharedWatch) run(ctx context.Context) {
	defer close(w.events)
	for event := range w.Interface.ResultChan() {
		if event.Type != watch.Bookmark && event.Type != watch.Error {
			event.Object = encodedOnce{event.Object}
		}
		select {
		case w.events <- event:
		case <-ctx.Done():
			return
		}
	}
}

// encodedOnce is a runtime.CacheableObject.
type encodedOnce struct{ runtime.Object }

func (o encodedOnce) GetObject() runtime.Object { return o.DeepCopyObject() }

func (o encodedOnce) CacheEncode(form runtime.Identifier, encode func(runtime.Object, io.Writer) error, w io.Writer) error {
	meta := o.Object.(metav1.Object)
	key := encodingKey{meta.GetUID(), meta.GetResourceVersion(), form}
	encoded, known := encodings.Get(key)
	if !known {
		var buffer bytes.Buffer
		if err := encode(o.Object, &buffer); err != nil {
			return err
		}
		if encoded = buffer.Bytes(); buffer.Len() <= largestKeptEncoding {
			encodings.Add(key, encoded, encodingLifetime)
		}
	}
	_, err := w.Write(encoded.([]byte))
	return err
}
