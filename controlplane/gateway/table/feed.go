// Package table derives from the view the rows that one node is sent: its pods
// and what they refer to, and the cluster's Services, nodes and image archives.
package table

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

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
	held    map[types.UID]time.Time // the deleted pods that the node has not been told of, and until when
}

// Changes brings a table up to date. Each Service counts a pod anew.
type Changes struct {
	Entries []*proto.Entry
	// Routed and Unrouted are the targets of the Services that were set, and of those that they replace.
	Routed, Unrouted []types.UID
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
	return &Feed{node, due, v.Track(kinds, due.Add), map[view.Key]rows{}, nil}
}

// Close ends the feed.
func (f *Feed) Close() { f.tracker.Close() }

// Ready receives a value when there may be changes.
func (f *Feed) Ready() <-chan struct{} { return f.due.Ready }

// Changes returns what has changed since it was last called.
func (f *Feed) Changes() (changes Changes, err error) {
	for _, subject := range f.due.Take() {
		var current rows
		f.tracker.Read(subject, func(r *view.Reader) {
			if current = sources[subject.Kind](r, subject, f.node); subject == podsSubject {
				f.holdBackDeletions(r, current)
			}
		})
		if err := changes.add(f.sent[subject], current); err != nil {
			return changes, err
		}
		if f.sent[subject] = current; len(current) == 0 {
			delete(f.sent, subject)
		}
	}
	return changes, nil
}

func (c *Changes) add(sent, current rows) error {
	for key := range sent {
		if current[key] == nil {
			c.Entries = append(c.Entries, &proto.Entry{Key: key})
			c.Unrouted = append(c.Unrouted, targetsOf(sent[key])...)
		}
	}
	for key, row := range current {
		if sent[key] != nil && unchanged(sent[key], row) {
			continue
		}
		entry, err := encode(row)
		if err != nil {
			return fmt.Errorf("encode %s: %w", key, err)
		}
		c.Entries = append(c.Entries, &proto.Entry{Key: key, Value: entry.GetValue()})
		c.Routed, c.Unrouted = append(c.Routed, targetsOf(row)...), append(c.Unrouted, targetsOf(sent[key])...)
	}
	return nil
}

func targetsOf(row any) []types.UID {
	if service, isService := row.(*serviceRow); isService {
		return service.targets
	}
	return nil
}
