package store

import (
	"context"
	"slices"

	clientv3 "go.etcd.io/etcd/client/v3"
)

const notesPrefix = "/notes/"

// Note is a small value that every server has, and that is no object of the API.
type Note struct {
	store *Store
	key   string
}

// Note returns the note of a name.
func (s *Store) Note(name string) Note { return Note{s, notesPrefix + name} }

// Read returns the value as this member has it, or nil.
func (n Note) Read(ctx context.Context) ([]byte, error) {
	return n.read(ctx, clientv3.WithSerializable())
}

func (n Note) read(ctx context.Context, options ...clientv3.OpOption) ([]byte, error) {
	found, err := n.store.client.KV.Get(ctx, n.key, options...)
	if err != nil || len(found.Kvs) == 0 {
		return nil, err
	}
	return found.Kvs[0].Value, nil
}

// Write replaces the value.
func (n Note) Write(ctx context.Context, value []byte) error {
	_, err := n.store.client.Put(ctx, n.key, string(value))
	return err
}

// Changed returns a channel that is closed when the value may have changed, or ctx ends.
func (n Note) Changed(ctx context.Context) <-chan struct{} {
	ctx, changed := context.WithCancel(ctx)
	after := n.store.Revision()
	go func() {
		defer changed()
		for {
			events, err := n.store.Changes(ctx, after)
			if err != nil || slices.ContainsFunc(events, func(event *clientv3.Event) bool { return string(event.Kv.Key) == n.key }) {
				return
			}
			after = lastRevision(events)
		}
	}()
	return ctx.Done()
}
