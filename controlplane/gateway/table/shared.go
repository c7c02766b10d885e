package table

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/archives"
	"coracle/controlplane/view"
	"coracle/proto"
)

// sharedSources derives the rows that all nodes get alike, by the kind of their subject.
var sharedSources = map[string]func(r *view.Reader, subject view.Key) rows{
	view.KindOf[*corev1.Service]():             serviceRows,
	view.KindOf[*corev1.Node]():                nodeRows,
	view.KindOf[*corev1.Namespace]():           namespaceRows,
	view.KindOf[*networkingv1.NetworkPolicy](): policyRows,
	view.KindOf[*archives.Archive]():           archiveRows,
	view.KindOf[*networkingv1.Ingress]():       ingressRows,
}

func sharedRows(r *view.Reader, subject view.Key) rows {
	return sharedSources[subject.Kind](r, subject)
}

// restAfter spaces the rounds of updates, so that a stream of changes does not cost a round
// each: by 9 µs for 3 nodes, 10 ms for 100, and a second for 1,000.
func restAfter(nodes int) time.Duration {
	return min(time.Duration(nodes*nodes)*time.Microsecond, time.Second)
}

// Rerouted is told of each change of a Service before any node is: the pods that
// it has begun to lead to, and those that it no longer does. A feed's Changes carry the version.
type Rerouted func(version uint64, routed, unrouted []types.UID)

// Shared derives once the rows that every node is sent.
type Shared struct {
	view     *view.View
	rerouted Rerouted

	mu sync.Mutex
	derived
	entries map[string]*sharedEntry
	version uint64
	// unsent holds, for each feed, the latest entry of each row that has changed since it last looked.
	unsent map[*Feed]map[string]*sharedEntry
}

// Share returns a view's shared rows. Their changes reach a feed with its own, or when they are published.
func Share(v *view.View, rerouted Rerouted) *Shared {
	return &Shared{
		view: v, rerouted: rerouted, derived: derive(v, slices.Collect(maps.Keys(sharedSources))...),
		entries: map[string]*sharedEntry{}, unsent: map[*Feed]map[string]*sharedEntry{},
	}
}

// Run publishes until ctx ends.
func (s *Shared) Run(ctx context.Context) {
	defer s.tracker.Close()
	for {
		select {
		case <-s.due.Ready:
			time.Sleep(restAfter(s.Publish()))
		case <-ctx.Done():
			return
		}
	}
}

// Publish makes ready the feeds that lack a change, and returns how many did.
func (s *Shared) Publish() (behind int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh(sharedRows, s.record)
	for feed, unsent := range s.unsent {
		if len(unsent) > 0 {
			feed.due.Ready.Raise()
			behind++
		}
	}
	return behind
}

// take returns what the feed lacks of the rows as they are now: at first, all.
func (s *Shared) take(feed *Feed) (changes Changes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.refresh(sharedRows, s.record)
	unsent, following := s.unsent[feed]
	if !following {
		unsent = s.entries
	}
	s.unsent[feed] = nil
	for _, entry := range unsent {
		changes.Entries, changes.Encoded = append(changes.Entries, entry.plain), append(changes.Encoded, entry.encoded)
	}
	changes.Version = s.version
	return changes
}

func (s *Shared) leave(feed *Feed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.unsent, feed)
}

func (s *Shared) record(entry *proto.Entry, old, current any) {
	s.version++
	was, is := targetsOf(old), targetsOf(current)
	s.rerouted(s.version, is.Difference(was).UnsortedList(), was.Difference(is).UnsortedList())
	shared := encodeOnce(entry)
	if s.entries[entry.GetKey()] = shared; entry.GetValue() == nil {
		delete(s.entries, entry.GetKey())
	}
	for feed, unsent := range s.unsent {
		if unsent == nil {
			unsent = map[string]*sharedEntry{}
			s.unsent[feed] = unsent
		}
		unsent[entry.GetKey()] = shared
	}
}

type sharedEntry struct{ plain, encoded *proto.Entry }

// encodeOnce relies on protobuf passing a message's unknown fields on as they are.
func encodeOnce(entry *proto.Entry) *sharedEntry {
	data, err := protobuf.Marshal(entry)
	if err != nil {
		return &sharedEntry{entry, entry} // sending it reports the cause
	}
	encoded := &proto.Entry{}
	encoded.ProtoReflect().SetUnknown(data)
	return &sharedEntry{entry, encoded}
}
