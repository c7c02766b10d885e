package store

import (
	"context"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// TrustNotes begins the name of each note that says who may join or speak for a node.
const TrustNotes = "trust/"

// OfTrust says whether the entry is one of the TrustNotes.
func (e Entry) OfTrust() bool { return strings.HasPrefix(e.Key, notesPrefix+TrustNotes) }

// Entry returns what a restore must be given for the note to have a value.
func (n Note) Entry(value []byte) Entry { return Entry{n.key, value} }

// ReadLatest is Read, but sees every write that any server has acknowledged.
func (n Note) ReadLatest(ctx context.Context) ([]byte, error) { return n.read(ctx) }

// Notes returns the notes whose names begin with a prefix, by the rest of their names.
func (s *Store) Notes(ctx context.Context, prefix string) (map[string][]byte, error) {
	from, notes := s.Note(prefix).key, map[string][]byte{}
	for entry, err := range s.scan(ctx, from, clientv3.GetPrefixRangeEnd(from), 0) {
		if err != nil {
			return nil, err
		}
		notes[strings.TrimPrefix(entry.Key, from)] = entry.Value
	}
	return notes, nil
}
