package view

import (
	"slices"
	"sync"
)

// Tracker remembers what was read on behalf of each subject, and wakes the
// subject when any of it changes. Nobody has to declare what affects what.
type Tracker struct {
	view  *View
	kinds []string
	wake  func(subject Key)

	mu      sync.Mutex
	reads   map[Key]map[bucket]struct{}
	readers map[bucket]map[Key]struct{}
}

// Track makes a subject of every object of the given kinds, and wakes those
// that exist. Wake runs under the view's lock, so it must only take a note.
func (v *View) Track(kinds []string, wake func(subject Key)) *Tracker {
	t := &Tracker{
		view: v, kinds: kinds, wake: wake,
		reads: map[Key]map[bucket]struct{}{}, readers: map[bucket]map[Key]struct{}{},
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.trackers[t] = struct{}{}
	for key := range v.objects {
		if t.follows(key) {
			wake(key)
		}
	}
	return t
}

// Close ends the wake-ups.
func (t *Tracker) Close() {
	t.view.mu.Lock()
	defer t.view.mu.Unlock()
	delete(t.view.trackers, t)
}

// Read is View.Read that also replaces the subject's subscriptions. The subject
// may be a made-up key. One of a tracked kind is forgotten once its object is gone.
func (t *Tracker) Read(subject Key, read func(*Reader)) {
	t.view.Read(func(r *Reader) {
		r.reads = map[bucket]struct{}{}
		read(r)
		if t.follows(subject) {
			delete(r.reads, keyBucket(subject))
			if t.view.objects[subject] == nil {
				clear(r.reads)
			}
		}
		t.subscribe(subject, r.reads)
	})
}

func (t *Tracker) follows(key Key) bool {
	return slices.Contains(t.kinds, key.Kind) || slices.Contains(t.kinds, AnyKind)
}

func (t *Tracker) subscribe(subject Key, reads map[bucket]struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for b := range t.reads[subject] {
		if _, kept := reads[b]; kept {
			continue
		}
		if delete(t.readers[b], subject); len(t.readers[b]) == 0 {
			delete(t.readers, b)
		}
	}
	for b := range reads {
		if t.readers[b] == nil {
			t.readers[b] = map[Key]struct{}{}
		}
		t.readers[b][subject] = struct{}{}
	}
	if t.reads[subject] = reads; len(reads) == 0 {
		delete(t.reads, subject)
	}
}

// changed runs under the view's write lock, which excludes every subscribe.
func (t *Tracker) changed(key Key, touched []bucket) {
	if t.follows(key) {
		t.wake(key)
	}
	for _, b := range touched {
		for subject := range t.readers[b] {
			t.wake(subject)
		}
	}
}
