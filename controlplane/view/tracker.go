package view

import "slices"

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
	t.view.Read(func(r *Reader) {
		r.reads = map[bucket]struct{}{}
		read(r)
		if t.follows(subject) {
			delete(r.reads, keyBucket(subject))
			if t.view.cells[subject] == nil {
				clear(r.reads)
			}
		}
		t.subscribe(subject, r.reads)
	})
}

func (t *Tracker) follows(key Key) bool {
	return slices.Contains(t.kinds, key.Kind) || slices.Contains(t.kinds, AnyKind) || key.isCustom() && slices.Contains(t.kinds, AnyCustomKind)
}

// subscribe uses reads up.
func (t *Tracker) subscribe(subject Key, reads map[bucket]struct{}) {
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
	own.shelves = slices.DeleteFunc(own.shelves, func(s *shelf) bool {
		_, kept := reads[s.bucket]
		if delete(reads, s.bucket); !kept {
			delete(s.readers, own)
			t.view.shelves.tidy(s)
		}
		return !kept
	})
	for b := range reads {
		s := t.view.shelves.open(b)
		if s.readers == nil {
			s.readers = map[*subscription]struct{}{}
		}
		s.readers[own] = struct{}{}
		own.shelves = append(own.shelves, s)
	}
	if len(own.shelves) == 0 {
		delete(t.subscriptions, subject)
	}
}
