package view

import (
	"slices"
	"sync"
)

// Tracker remembers what was read on behalf of each subject, and wakes the
// subject when any of it changes. Nobody has to declare what affects what.
// A change costs only its readers, however many trackers there are.
type Tracker struct {
	view  *View
	kinds []string
	wake  func(subject Key)
	// subscriptions goes with the view's shelves, and is nil once closed.
	subscriptions map[Key]*subscription
}

type subscription struct {
	tracker *Tracker
	subject Key
	shelves []*shelf
}

// Track makes a subject of every object of the given kinds, and wakes those
// that exist. Wake runs under the view's lock, so it must only take a note.
func (v *View) Track(kinds []string, wake func(subject Key)) *Tracker {
	t := &Tracker{view: v, kinds: kinds, wake: wake, subscriptions: map[Key]*subscription{}}
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, kind := range kinds {
		v.followers[kind] = append(v.followers[kind], t)
	}
	if len(kinds) > 0 {
		for key := range v.cells {
			if t.follows(key) {
				wake(key)
			}
		}
	}
	return t
}

// Close ends the wake-ups.
func (t *Tracker) Close() {
	t.view.mu.Lock()
	defer t.view.mu.Unlock()
	for _, kind := range t.kinds {
		t.view.followers[kind] = slices.DeleteFunc(t.view.followers[kind], func(other *Tracker) bool { return other == t })
	}
	for subject := range t.subscriptions {
		t.subscribe(subject, nil)
	}
	t.subscriptions = nil
}

// Read is View.Read that also replaces the subject's subscriptions. The subject
// may be a made-up key. One of a tracked kind is forgotten once its object is gone.
func (t *Tracker) Read(subject Key, read func(*Reader)) {
	reads := spareReads.Get().(*[]bucket)
	defer spareReads.Put(reads)
	t.view.Read(func(r *Reader) {
		*reads, r.reads = (*reads)[:0], reads
		read(r)
		r.reads = nil
		wanted := *reads
		if own := keyBucket(subject); t.follows(subject) {
			if wanted = slices.DeleteFunc(wanted, func(b bucket) bool { return b == own }); t.view.cells[subject] == nil {
				wanted = nil
			}
		}
		t.subscribe(subject, wanted)
	})
}

var spareReads = sync.Pool{New: func() any { return new([]bucket) }}

func (t *Tracker) follows(key Key) bool {
	return slices.Contains(t.kinds, key.Kind) || slices.Contains(t.kinds, AnyKind) || key.isCustom() && slices.Contains(t.kinds, AnyCustomKind)
}

// subscribe takes reads in which a bucket may stand many times.
func (t *Tracker) subscribe(subject Key, reads []bucket) {
	t.view.shelving.Lock()
	defer t.view.shelving.Unlock()
	own := t.subscriptions[subject]
	if own == nil {
		if len(reads) == 0 || t.subscriptions == nil {
			return
		}
		own = &subscription{tracker: t, subject: subject}
		t.subscriptions[subject] = own
	}
	// Stamps tell the shelves apart with no set to build: held until now, and read this time.
	t.view.stamps += 2
	held, read := t.view.stamps-1, t.view.stamps
	for _, s := range own.shelves {
		s.stamp = held
	}
	for _, b := range reads {
		s := t.view.shelves.open(b)
		if s.stamp < held {
			if s.readers == nil {
				s.readers = map[*subscription]struct{}{}
			}
			s.readers[own] = struct{}{}
			own.shelves = append(own.shelves, s)
		}
		s.stamp = read
	}
	own.shelves = slices.DeleteFunc(own.shelves, func(s *shelf) bool {
		if s.stamp == held {
			delete(s.readers, own)
			t.view.shelves.tidy(s)
		}
		return s.stamp == held
	})
	if len(own.shelves) == 0 {
		delete(t.subscriptions, subject)
	}
}
