package view

import (
	"slices"

	"k8s.io/utils/third_party/forked/golang/btree"
)

// A cell holds one object, so that a change to it touches no index unless it moves.
type cell struct {
	key     Key
	object  Object
	shelves []*shelf // in the order of bucketsOf
}

// A shelf holds a bucket's members, and the subjects that have read it.
// It exists only while it has either.
type shelf struct {
	bucket
	members *btree.BTree[*cell] // nil until it has had one
	readers map[*subscription]struct{}
	stamp   uint64 // for subscribe
}

const treeDegree = 16

var spareNodes = btree.NewFreeList[*cell](btree.DefaultFreeListSize)

func (s *shelf) len() int {
	if s == nil || s.members == nil {
		return 0
	}
	return s.members.Len()
}

func (s *shelf) add(c *cell) {
	if s.members == nil {
		s.members = btree.NewWithFreeList(treeDegree, func(a, b *cell) bool { return compareKeys(a.key, b.key) < 0 }, spareNodes)
	}
	s.members.ReplaceOrInsert(c)
}

func (s *shelf) wake() {
	if s == nil {
		return
	}
	for reader := range s.readers {
		reader.tracker.wake(reader.subject)
	}
}

type shelves map[bucket]*shelf

func (all shelves) open(b bucket) *shelf {
	found := all[b]
	if found == nil {
		found = &shelf{bucket: b}
		all[b] = found
	}
	return found
}

func (all shelves) tidy(s *shelf) {
	if s.len() == 0 && len(s.readers) == 0 {
		delete(all, s.bucket)
	}
}

// move puts a cell on the shelves of the given buckets alone, and wakes the readers of the old and the new.
func (all shelves) move(c *cell, buckets []bucket) {
	kept := 0
	for i, s := range c.shelves {
		if s.wake(); i == kept && i < len(buckets) && s.bucket == buckets[i] {
			kept++
		}
	}
	if kept == len(c.shelves) && kept == len(buckets) {
		return
	}
	old := c.shelves
	c.shelves = append(make([]*shelf, 0, len(buckets)), old[:kept]...)
	for _, s := range old[kept:] {
		if !slices.Contains(c.shelves, s) { // an object can name one bucket twice
			s.members.Delete(c)
			all.tidy(s)
		}
	}
	for _, b := range buckets[kept:] {
		s := all.open(b)
		s.add(c)
		s.wake()
		c.shelves = append(c.shelves, s)
	}
}
