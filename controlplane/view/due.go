package view

import (
	"maps"
	"slices"
	"sync"

	"coracle/internal/wakeup"
)

// Due collects a Tracker's wake-ups for a consumer that takes them in batches.
type Due struct {
	// Ready receives a value when there may be something to Take.
	Ready wakeup.Signal

	mu   sync.Mutex
	keys map[Key]struct{}
}

// NewDue returns an empty set.
func NewDue() *Due { return &Due{Ready: wakeup.New()} }

// Add never blocks.
func (d *Due) Add(key Key) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.keys == nil {
		d.keys = map[Key]struct{}{}
	}
	d.keys[key] = struct{}{}
	d.Ready.Raise()
}

// Take empties the set and returns what it held, sorted.
func (d *Due) Take() []Key {
	d.mu.Lock()
	keys := d.keys
	d.keys = nil
	d.mu.Unlock()
	if keys == nil {
		return nil
	}
	return slices.SortedFunc(maps.Keys(keys), compareKeys)
}
