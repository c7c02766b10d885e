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
	"k8s.io/apimachinery/pkg/util/json"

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

// A decoder reads the stored object at a key.
type decoder func(key view.Key, stored []byte) (view.Object, error)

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
	reads := []clientv3.Op{clientv3.OpGet(scheme.StorageRoot+scheme.CustomPrefix, clientv3.WithPrefix())}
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
		key, decode := f.locate(string(event.Kv.Key))
		if decode == nil {
			continue
		}
		change := view.Change{Key: key}
		if event.Type == clientv3.EventTypePut {
			var err error
			if change.Object, err = decode(key, event.Kv.Value); err != nil {
				return fmt.Errorf("decode the stored %s: %w", key, err)
			}
			change.Object.SetManagedFields(nil)
			change.Object.SetResourceVersion(fmt.Sprint(event.Kv.ModRevision))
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

// locate returns no decoder for what the view leaves out.
func (f *Feed) locate(storeKey string) (key view.Key, _ decoder) {
	path, isCustom := strings.CutPrefix(strings.TrimPrefix(storeKey, scheme.StorageRoot), scheme.CustomPrefix)
	key.Kind, key.Name, _ = strings.Cut(path, "/")
	if namespace, name, namespaced := strings.Cut(key.Name, "/"); namespaced {
		key.Namespace, key.Name = namespace, name
	}
	if isCustom {
		return key, decodeCustom
	}
	found, wanted := f.sources[key.Kind]
	if !wanted {
		return key, nil
	}
	key.Kind = found.Name
	return key, found.decode
}

func (s source) decode(_ view.Key, stored []byte) (view.Object, error) {
	decoded, _, err := s.codec.Decode(stored, nil, s.New())
	if err != nil {
		return nil, err
	}
	return decoded.(view.Object), nil
}

func decodeCustom(key view.Key, stored []byte) (view.Object, error) {
	object := &view.Custom{Definition: key.Kind}
	return object, json.Unmarshal(stored, object)
}
