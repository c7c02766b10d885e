// Package tally counts the reasons for things to exist, and tells which have come or gone.
package tally

import (
	"maps"
	"slices"
)

// Tally is ready for use when it is zero.
type Tally[T comparable] struct {
	counts  map[T]int
	existed map[T]bool
}

// Count adds reasons for an item, or takes some away.
func (t *Tally[T]) Count(item T, by int) {
	if t.counts == nil {
		t.counts = map[T]int{}
	}
	if t.existed == nil {
		t.existed = map[T]bool{}
	}
	if _, touched := t.existed[item]; !touched {
		t.existed[item] = t.counts[item] > 0
	}
	if t.counts[item] += by; t.counts[item] == 0 {
		delete(t.counts, item)
	}
}

// Changes returns what differs from the last call.
func (t *Tally[T]) Changes() (added, removed []T) {
	for item, existed := range t.existed {
		if exists := t.counts[item] > 0; exists && !existed {
			added = append(added, item)
		} else if existed && !exists {
			removed = append(removed, item)
		}
	}
	t.existed = nil
	return added, removed
}

// All returns the items that exist.
func (t *Tally[T]) All() []T { return slices.Collect(maps.Keys(t.counts)) }
