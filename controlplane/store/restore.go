package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"path/filepath"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"
)

// A restore first stages its entries beside the live ones, and then sets restoreKey. Every
// takeover that finds that key swaps them in before it serves, so a restore is all or nothing.
const (
	stagedKeys      = ownKeys + "staged"
	restoreKey      = ownKeys + "restore"
	restorationNote = "restoration"
	batchEntries    = 100
)

// ErrRestored is the cause of a tenure's end when a restore has been staged.
var ErrRestored = errors.New("a backup is being restored")

// Entry is a key of the client's, and its value.
type Entry struct {
	Key   string
	Value []byte
}

// Entries is a sequence that ends at its first error.
type Entries = iter.Seq2[Entry, error]

// Dump returns what the store held at a revision, but for what expires.
func (s *Store) Dump(ctx context.Context, revision int64) Entries {
	return s.scan(ctx, "\x00", ownKeys, revision)
}

func (s *Store) scan(ctx context.Context, from, to string, revision int64) Entries {
	return func(yield func(Entry, error) bool) {
		for more := true; more; {
			page, err := s.client.KV.Get(ctx, from, clientv3.WithRange(to), clientv3.WithRev(revision), clientv3.WithLimit(batchEntries))
			if err != nil {
				yield(Entry{}, err)
				return
			}
			for _, kv := range page.Kvs {
				if from = string(kv.Key) + "\x00"; kv.Lease == 0 && !yield(Entry{string(kv.Key), kv.Value}, nil) {
					return
				}
			}
			more = page.More
		}
	}
}

// Stage has the next takeover replace all that the store holds. If it fails, nothing
// is replaced. Only one may run at a time. Id must be new, and becomes the Restoration.
func (s *Store) Stage(ctx context.Context, id string, entries Entries) error {
	if pending, err := s.client.KV.Get(ctx, restoreKey); err != nil || len(pending.Kvs) > 0 {
		return cmp.Or(err, ErrRestored)
	}
	discard := func() error {
		_, err := s.client.Delete(context.WithoutCancel(ctx), stagedKeys, clientv3.WithPrefix())
		return err
	}
	if err := discard(); err != nil {
		return err
	}
	if err := s.putAll(ctx, entries, func(key string) string { return stagedKeys + key }); err != nil {
		return errors.Join(err, discard())
	}
	_, err := s.client.Put(ctx, restoreKey, id)
	return err
}

// Resign ends the tenure. If this server still leads, it may take over again.
func (s *Store) Resign(cause error) { s.tenure.end(cause) }

// Restoration returns a value that is empty at first and changes with each restore.
func (s *Store) Restoration(ctx context.Context) (string, error) {
	id, err := s.Note(restorationNote).Read(ctx)
	return string(id), err
}

func (s *Store) finishRestore(ctx context.Context) error {
	pending, err := s.client.KV.Get(ctx, restoreKey)
	if err != nil || len(pending.Kvs) == 0 {
		return err
	}
	if _, err := s.client.Delete(ctx, "\x00", clientv3.WithRange(ownKeys)); err != nil {
		return err
	}
	staged := s.scan(ctx, stagedKeys, clientv3.GetPrefixRangeEnd(stagedKeys), 0)
	if err := s.putAll(ctx, staged, func(key string) string { return strings.TrimPrefix(key, stagedKeys) }); err != nil {
		return err
	}
	_, err = s.client.Txn(ctx).Then(clientv3.OpPut(s.Note(restorationNote).key, string(pending.Kvs[0].Value)),
		clientv3.OpDelete(stagedKeys, clientv3.WithPrefix()), clientv3.OpDelete(restoreKey)).Commit()
	return err
}

func (s *Store) putAll(ctx context.Context, entries Entries, rename func(string) string) error {
	var batch []clientv3.Op
	var bytes int
	flush := func() error {
		_, err := s.client.Txn(ctx).Then(batch...).Commit()
		batch, bytes = nil, 0
		return err
	}
	for entry, err := range entries {
		if err != nil {
			return err
		}
		if entry.Key == "" || rename(entry.Key) >= stagedKeys+ownKeys {
			return fmt.Errorf("%q is not a key that the store takes", entry.Key)
		}
		batch, bytes = append(batch, clientv3.OpPut(rename(entry.Key), string(entry.Value))), bytes+len(entry.Value)
		if len(batch) == batchEntries || bytes > MaxValueBytes/2 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

const restoringName = "etcd.restoring"

func (f *Folder) restoringDir() string { return filepath.Join(f.dir, restoringName) }

// Restore makes the store of a new cluster from entries that were dumped at a revision.
// Its own revisions start far above any that the old cluster can have reached, so no
// resourceVersion from there means anything here.
func (f *Folder) Restore(ctx context.Context, revision int64, entries Entries) error {
	return f.build(restoringName, func(dir string) error {
		if err := f.found(ctx, dir, Peering{}); err != nil {
			return err
		}
		if err := startRevisionsAt(dir, max(revision+1e9, time.Now().UnixMilli())); err != nil {
			return err
		}
		s, err := f.start(ctx, dir, Peering{})
		if err != nil {
			return err
		}
		defer s.Close()
		if err := awaitReady(ctx, s.member); err != nil {
			return err
		}
		return s.Stage(ctx, rand.Text(), entries)
	})
}

// startRevisionsAt marks a stopped member as compacted at a revision, which it then counts on from.
func startRevisionsAt(dir string, revision int64) error {
	database := backend.NewDefaultBackend(zap.NewNop(), datadir.ToBackendFileName(dir))
	mvcc.SetScheduledCompact(database.BatchTx(), revision)
	mvcc.SetFinishedCompact(database.BatchTx(), revision)
	return database.Close()
}
