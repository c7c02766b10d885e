// Package view holds the one decoded, indexed copy of the cluster that
// controllers and the gateway share. Its objects are read-only: copy one
// before changing or encoding it.
package view

import (
	"context"
	"sync"
)

// View is safe for concurrent use. Readers see whole batches of changes.
type View struct {
	mu        sync.RWMutex
	cells     map[Key]*cell
	followers map[string][]*Tracker // by kind
	scratch   []bucket

	queueing sync.Mutex
	waiting  *batch
	revision int64
	advanced chan struct{} // closed and replaced when revision grows

	// Readers subscribe side by side, so under mu's read lock shelves also needs shelving.
	shelving sync.Mutex
	shelves  shelves
	stamps   uint64
}

// Change sets the object at a key, or removes it when Object is nil.
type Change struct {
	Key    Key
	Object Object
}

// New returns a view that holds the given objects.
func New(objects ...Object) *View {
	v := &View{
		cells:     map[Key]*cell{},
		shelves:   shelves{},
		followers: map[string][]*Tracker{},
		advanced:  make(chan struct{}),
	}
	v.Put(objects...)
	return v
}

// A batch is the changes that wait for the view together. Were each writer to take the
// lock in turn, a thousand nodes' reports would each wait for a round of readers.
type batch struct {
	changes  []Change
	revision int64
	applied  chan struct{}
}

// Apply records the store's changes up to and including revision.
func (v *View) Apply(revision int64, changes ...Change) {
	v.queueing.Lock()
	first := v.waiting == nil
	if first {
		v.waiting = &batch{applied: make(chan struct{})}
	}
	b := v.waiting
	b.changes, b.revision = append(b.changes, changes...), max(b.revision, revision)
	v.queueing.Unlock()
	if first {
		v.applyWaiting()
	}
	<-b.applied
}

func (v *View) applyWaiting() {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.queueing.Lock()
	defer v.queueing.Unlock()
	b := v.waiting
	v.waiting = nil
	defer close(b.applied)
	for _, change := range b.changes {
		v.apply(change)
	}
	if b.revision > v.revision {
		v.revision = b.revision
		close(v.advanced)
		v.advanced = make(chan struct{})
	}
}

// Put sets objects that live only in memory, such as what agents report.
func (v *View) Put(objects ...Object) {
	changes := make([]Change, len(objects))
	for i, object := range objects {
		changes[i] = Change{KeyOf(object), object}
	}
	v.Apply(0, changes...)
}

// Remove undoes Put.
func (v *View) Remove(key Key) { v.Apply(0, Change{Key: key}) }

// WaitFor returns once the view holds every change up to revision.
func (v *View) WaitFor(ctx context.Context, revision int64) error {
	for {
		v.queueing.Lock()
		reached, advanced := v.revision >= revision, v.advanced
		v.queueing.Unlock()
		if reached {
			return nil
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Read calls read on a consistent state. It holds up all changes, so read must not block.
func (v *View) Read(read func(*Reader)) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	read(&Reader{view: v})
}

func (v *View) apply(change Change) {
	key := change.Key
	c := v.cells[key]
	if c == nil {
		c = &cell{key: key}
		v.cells[key] = c
	}
	v.scratch = bucketsOf(v.scratch[:0], key, change.Object)
	v.shelves.move(c, v.scratch)
	v.shelves[keyBucket(key)].wake()
	if !sameLifecycle(c.object, change.Object) {
		v.shelves[lifecycleBucket(key)].wake()
	}
	kinds := []string{key.Kind, AnyKind, AnyCustomKind}
	if !key.isCustom() {
		kinds = kinds[:2]
	}
	for _, kind := range kinds {
		for _, tracker := range v.followers[kind] {
			tracker.wake(key)
		}
	}
	if c.object = change.Object; c.object == nil {
		delete(v.cells, key)
	}
}

func (v *View) object(key Key) Object {
	if c := v.cells[key]; c != nil {
		return c.object
	}
	return nil
}

// shelf returns nil for a bucket that has neither members nor readers.
func (v *View) shelf(b bucket) *shelf {
	v.shelving.Lock()
	defer v.shelving.Unlock()
	return v.shelves[b]
}

// Lookup returns the named object as it is now, or nil.
func Lookup[T Object](v *View, namespace, name string) (object T) {
	v.Read(func(r *Reader) { object = Get[T](r, namespace, name) })
	return object
}
