// Package table derives from the view the rows that one node is sent: its pods
// and what they refer to, and the cluster's Services, nodes and image archives.
package table

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/archives"
	"coracle/controlplane/view"
	"coracle/proto"
)

// sources derives the rows of each subject, by the subject's kind.
var sources = map[string]func(r *view.Reader, subject view.Key, node string) rows{
	podsSubject.Kind:                        podRows,
	view.KindOf[*corev1.Service]():          serviceRows,
	view.KindOf[*corev1.Node]():             peerRows,
	view.KindOf[*corev1.PersistentVolume](): discardedRows,
	view.KindOf[*archives.Archive]():        archiveRows,
}

// podsSubject stands for all of the node's pods, because they share what they refer to.
var podsSubject = view.Key{Kind: "pods"}

// Feed turns changes of the view into changes of one node's table.
type Feed struct {
	node    string
	due     *view.Due
	tracker *view.Tracker
	sent    map[view.Key]rows
}

// Follow returns a feed whose first changes are the whole table.
func Follow(v *view.View, node string) *Feed {
	var kinds []string
	for kind := range sources {
		if kind != podsSubject.Kind {
			kinds = append(kinds, kind)
		}
	}
	due := view.NewDue()
	due.Add(podsSubject)
	return &Feed{node, due, v.Track(kinds, due.Add), map[view.Key]rows{}}
}

// Close ends the feed.
func (f *Feed) Close() { f.tracker.Close() }

// Ready receives a value when there may be changes.
func (f *Feed) Ready() <-chan struct{} { return f.due.Ready }

// Changes returns the entries that bring the table up to date.
func (f *Feed) Changes() ([]*proto.Entry, error) {
	var entries []*proto.Entry
	for _, subject := range f.due.Take() {
		var current rows
		f.tracker.Read(subject, func(r *view.Reader) { current = sources[subject.Kind](r, subject, f.node) })
		sent := f.sent[subject]
		for key := range sent {
			if current[key] == nil {
				entries = append(entries, &proto.Entry{Key: key})
			}
		}
		for key, row := range current {
			if sent[key] != nil && unchanged(sent[key], row) {
				continue
			}
			entry, err := encode(row)
			if err != nil {
				return nil, fmt.Errorf("encode %s: %w", key, err)
			}
			entries = append(entries, &proto.Entry{Key: key, Value: entry.GetValue()})
		}
		if f.sent[subject] = current; len(current) == 0 {
			delete(f.sent, subject)
		}
	}
	return entries, nil
}
