// Package store runs etcd inside the server. It has no port for clients, syncs every
// write to disk before acknowledging it, and keeps its own size bounded. Several servers'
// stores replicate each other, and one of them leads.
package store

import (
	"context"
	"errors"
	"io"
	"log/slog"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/kubernetes"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"golang.org/x/sync/errgroup"

	"coracle/internal/wakeup"
)

// Store is one member of etcd. Changes advances only while Run runs.
type Store struct {
	log     *slog.Logger
	dir     string
	lock    io.Closer // nil when the caller holds the folder
	member  *etcdserver.EtcdServer
	client  *kubernetes.Client
	journal *journal
	joined  wakeup.Signal // raised when this member admits another
	tenure  *tenure       // nil but in what TakeOver returns
}

// Open starts a store that has no peers on a data folder, and returns once it takes writes.
func Open(ctx context.Context, log *slog.Logger, dataDir string) (_ *Store, err error) {
	folder, err := Claim(log, dataDir)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			folder.Close()
		}
	}()
	if !folder.HasStore() {
		if err := folder.Create(ctx, Peering{}); err != nil {
			return nil, err
		}
	}
	s, err := folder.Start(ctx, Peering{})
	if err != nil {
		return nil, err
	}
	if err := awaitReady(ctx, s.member); err != nil {
		s.Close()
		return nil, err
	}
	s.lock = folder
	return s, nil
}

func newStore(log *slog.Logger, dir string, member *etcdserver.EtcdServer) *Store {
	s := &Store{log: log, dir: dir, member: member, journal: newJournal(member.KV()), joined: wakeup.New()}
	s.connect()
	return s
}

func (s *Store) connect() {
	s.client = &kubernetes.Client{Client: v3client.New(s.member)}
	s.client.Kubernetes = s.client
	s.client.KV = clientv3.NewKVFromKVClient(newGuard(s), s.client.Client)
}

// Run feeds the journal and compacts the history until ctx ends or etcd stops.
func (s *Store) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.journal.run(ctx) })
	group.Go(func() error { return s.keepSmall(ctx) })
	group.Go(func() error {
		select {
		case <-ctx.Done():
			return nil
		case <-s.member.StoppingNotify():
			return errStopped
		}
	})
	return group.Wait()
}

// etcd stops of its own accord when it hears that it is no member, and exits on any other failure.
var errStopped = errors.New("this server was removed from its cluster; to join again, empty its data folder")

// Close hands over the lead, if there is a peer to take it, and stops etcd. Call it after Run has returned.
func (s *Store) Close() {
	s.client.Close()
	s.member.Stop()
	if s.lock != nil {
		s.lock.Close()
	}
}

// Client reaches etcd without a network. Its keys must sort before "~". To watch, use Changes.
func (s *Store) Client() *kubernetes.Client { return s.client }

// Revision is that of the last write, and at least that of every one acknowledged here.
func (s *Store) Revision() int64 { return s.member.KV().Rev() }

// Changes waits for a revision after the given one, and returns one or more whole
// revisions in order. The events are shared and read-only. It fails with
// ErrCompacted when the history no longer reaches back that far.
func (s *Store) Changes(ctx context.Context, after int64) ([]*clientv3.Event, error) {
	return s.journal.changes(ctx, after)
}
