// Package table derives from the view the rows that one node is sent: its pods
// and what they refer to, and the cluster's Services, nodes and image archives.
package table

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/view"
	"coracle/proto"
)

// podsSubject stands for all of the node's pods, because they share what they refer to.
var podsSubject = view.Key{Kind: "pods"}

// ownSources derives the rows that are for one node alone.
var ownSources = map[view.Key]func(r *view.Reader, node string) rows{
	podsSubject:                 podRows,
	{Kind: "discarded volumes"}: discardedRows,
}

// Feed turns changes of the view into changes of one node's table.
type Feed struct {
	derived // what has been sent of its own rows
	node    string
	shared  *Shared
	held    map[types.UID]time.Time // the deleted pods that the node has not been told of, and until when
}

// Changes brings a table up to date, and its shared rows up to a version.
type Changes struct {
	Entries []*proto.Entry
	// Encoded is the same on the wire and cheaper to send, but has no fields to read.
	Encoded []*proto.Entry
	Version uint64
}

// Follow returns a feed whose first changes are the whole table.
func (s *Shared) Follow(node string) *Feed {
	f := &Feed{derived: derive(s.view), node: node, shared: s}
	for subject := range ownSources {
		f.due.Add(subject)
	}
	return f
}

// Close ends the feed.
func (f *Feed) Close() {
	f.tracker.Close()
	f.shared.leave(f)
}

// Ready receives a value when there may be changes.
func (f *Feed) Ready() <-chan struct{} { return f.due.Ready }

// Changes returns what has changed since it was last called.
func (f *Feed) Changes() Changes {
	var own []*proto.Entry
	f.refresh(f.ownRows, func(entry *proto.Entry, _, _ any) { own = append(own, entry) })
	// These are read last, so a pod never arrives before a shared row that is older than it.
	changes := f.shared.take(f)
	changes.Entries, changes.Encoded = append(changes.Entries, own...), append(changes.Encoded, own...)
	return changes
}

func (f *Feed) ownRows(r *view.Reader, subject view.Key) rows {
	current := ownSources[subject](r, f.node)
	if subject == podsSubject {
		f.holdBackDeletions(r, current)
	}
	return current
}
