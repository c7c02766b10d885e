// Package store runs etcd inside the server. It listens on no port, syncs every
// write to disk before acknowledging it, and keeps its own size bounded.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"golang.org/x/sync/errgroup"
)

// MaxValueBytes is the largest write that the store takes.
const MaxValueBytes = 1536 << 10

// Store is one member of etcd. Watches and Changes advance only while Run runs.
type Store struct {
	log     *slog.Logger
	lock    io.Closer
	member  *etcdserver.EtcdServer
	client  *kubernetes.Client
	journal *journal
}

// Open starts etcd on the server's data folder and returns once it takes writes.
func Open(ctx context.Context, log *slog.Logger, dataDir string) (*Store, error) {
	lock, err := claimFolder(dataDir)
	if err != nil {
		return nil, err
	}
	member, err := openMember(ctx, log, filepath.Join(dataDir, "etcd"))
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("start etcd in %s: %w", dataDir, err)
	}
	s := &Store{log: log, lock: lock, member: member, journal: newJournal(member.KV())}
	s.client = &kubernetes.Client{Client: v3client.New(member)}
	s.client.Kubernetes = s.client
	s.client.Watcher = watcher{s.client.Watcher, s.journal}
	return s, nil
}

// Run feeds the watches and compacts the history until ctx ends or etcd fails.
func (s *Store) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.journal.run(ctx) })
	group.Go(func() error { return s.keepSmall(ctx) })
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-s.member.StopNotify():
			return errors.New("etcd has stopped; its reason is in the log above")
		}
	})
	return group.Wait()
}

// Close stops etcd. Call it after Run has returned.
func (s *Store) Close() {
	s.client.Close()
	s.member.Stop()
	s.lock.Close()
}

// Client reaches etcd without a network.
func (s *Store) Client() *kubernetes.Client { return s.client }

// Revision is that of the last write, and at least that of every acknowledged one.
func (s *Store) Revision() int64 { return s.member.KV().Rev() }

// Changes waits for a revision after the given one, and returns one or more whole
// revisions in order. The events are shared and read-only. It fails with
// ErrCompacted when the history no longer reaches back that far.
func (s *Store) Changes(ctx context.Context, after int64) ([]*clientv3.Event, error) {
	return s.journal.changes(ctx, after)
}
