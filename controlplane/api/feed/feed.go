// Package feed keeps the view equal to the store. Each change is decoded once,
// without its managed fields. Events are left out, but the view's revision
// follows every revision of the store.
package feed

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/kinds"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

// Feed carries one store's changes to one view.
type Feed struct {
	store    *store.Store
	view     *view.View
	sources  map[string]source // by resource
	held     map[view.Key]struct{}
	revision int64
}

type source struct {
	*kinds.Kind
	codec runtime.Codec
}

// New fills the view with what the store holds now.
func New(ctx context.Context, from *store.Store, to *view.View) (*Feed, error) {
	f := &Feed{store: from, view: to, sources: map[string]source{}, held: map[view.Key]struct{}{}}
	for _, kind := range kinds.All() {
		if kind.Name != "Event" {
			f.sources[kind.Resource] = source{kind, scheme.StorageCodec(kind)}
		}
	}
	return f, f.load(ctx)
}

// Run applies changes until ctx ends.
func (f *Feed) Run(ctx context.Context) error {
	for {
		events, err := f.store.Changes(ctx, f.revision)
		if errors.Is(err, store.ErrCompacted) {
			err = f.load(ctx)
		} else if err == nil {
			err = f.apply(events[len(events)-1].Kv.ModRevision, events, nil)
		}
		if ctx.Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

// load replaces the view's stored objects in one step, and keeps those that live only in memory.
func (f *Feed) load(ctx context.Context) error {
	var reads []clientv3.Op
	for resource := range f.sources {
		reads = append(reads, clientv3.OpGet(scheme.StorageRoot+resource+"/", clientv3.WithPrefix()))
	}
	snapshot, err := f.store.Client().Txn(ctx).Then(reads...).Commit()
	if err != nil {
		return fmt.Errorf("read the store: %w", err)
	}
	var puts []*mvccpb.Event
	for _, response := range snapshot.Responses {
		for _, kv := range response.GetResponseRange().Kvs {
			puts = append(puts, &mvccpb.Event{Type: clientv3.EventTypePut, Kv: kv})
		}
	}
	var removals []view.Change
	for key := range f.held {
		removals = append(removals, view.Change{Key: key})
	}
	clear(f.held)
	return f.apply(snapshot.Header.Revision, puts, removals)
}

func (f *Feed) apply(revision int64, events []*mvccpb.Event, changes []view.Change) error {
	for _, event := range events {
		source, key, wanted := f.locate(string(event.Kv.Key))
		if !wanted {
			continue
		}
		change := view.Change{Key: key}
		if event.Type == clientv3.EventTypePut {
			var err error
			if change.Object, err = source.decode(event.Kv); err != nil {
				return fmt.Errorf("decode the stored %s: %w", key, err)
			}
			f.held[key] = struct{}{}
		} else {
			delete(f.held, key)
		}
		changes = append(changes, change)
	}
	f.view.Apply(revision, changes...)
	f.revision = revision
	return nil
}

func (f *Feed) locate(storeKey string) (source, view.Key, bool) {
	resource, name, _ := strings.Cut(strings.TrimPrefix(storeKey, scheme.StorageRoot), "/")
	found, wanted := f.sources[resource]
	if !wanted {
		return source{}, view.Key{}, false
	}
	key := view.Key{Kind: found.Name, Name: name}
	if found.Namespaced {
		key.Namespace, key.Name, _ = strings.Cut(name, "/")
	}
	return found, key, true
}

func (s source) decode(kv *mvccpb.KeyValue) (view.Object, error) {
	decoded, _, err := s.codec.Decode(kv.Value, nil, s.New())
	if err != nil {
		return nil, err
	}
	object := decoded.(view.Object)
	object.SetManagedFields(nil)
	object.SetResourceVersion(fmt.Sprint(kv.ModRevision))
	return object, nil
}
