package store

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log/slog"
	"net/netip"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func takeOver(t *testing.T, s *Store) (*Store, context.Context) {
	active, lasting, err := s.TakeOver(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return active, lasting
}

func contents(t *testing.T, s *Store) string {
	var keys []string
	for entry, err := range s.Dump(t.Context(), 0) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, entry.Key)
	}
	return strings.Join(keys, " ")
}

func entries(failure error, keys ...string) Entries {
	return func(yield func(Entry, error) bool) {
		for _, key := range keys {
			if !yield(Entry{key, make([]byte, MaxValueBytes)}, nil) {
				return
			}
		}
		if failure != nil {
			yield(Entry{}, failure)
		}
	}
}

func TestADeposedServerWritesNothing(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	put(t, s, "/a", "")
	ctx := t.Context()
	for name, write := range map[string]func(*Store) error{
		"put":     func(s *Store) error { _, err := s.client.Put(ctx, "/b", ""); return err },
		"delete":  func(s *Store) error { _, err := s.client.Delete(ctx, "/a"); return err },
		"txn":     func(s *Store) error { _, err := s.client.Txn(ctx).Then(clientv3.OpPut("/b", "")).Commit(); return err },
		"confirm": func(s *Store) error { return s.Confirm(ctx) },
	} {
		old, lasting := takeOver(t, s)
		successor, _ := takeOver(t, s)
		if err := write(old); !errors.Is(err, ErrDeposed) || lasting.Err() == nil || contents(t, s) != "/a" {
			t.Errorf("%s: got %v, the tenure's end %v, and the keys %q", name, err, lasting.Err(), contents(t, s))
		}
		if err := successor.Confirm(ctx); err != nil {
			t.Error(err)
		}
	}
}

func TestChangesOfMembersAtTheSameTimeAllHappen(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	var joiners sync.WaitGroup
	for port := range uint16(3) {
		joiners.Go(func() {
			if _, err := s.Admit(t.Context(), netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), 2+port)); err != nil {
				t.Error(err)
			}
		})
	}
	if joiners.Wait(); len(s.Members()) != 4 {
		t.Errorf("the members are %v", s.Members())
	}
}

func TestARestoreIsAllOrNothing(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	put(t, s, "/old", "")
	active, _ := takeOver(t, s)
	for _, bad := range []Entries{entries(errors.New("cut short"), "/a", "/b"), entries(nil, "/a", leaderKey), entries(nil, stagedKeys+"/a")} {
		if err := active.Stage(t.Context(), "id", bad); err == nil {
			t.Error("a bad backup was staged")
		}
		if active, _ = takeOver(t, s); contents(t, s) != "/old" {
			t.Fatalf("after a failed restore the keys are %q", contents(t, s))
		}
	}
	if err := active.Stage(t.Context(), "id", entries(nil, "/c", "/d")); err != nil {
		t.Fatal(err)
	}
	put(t, active, "/c", "as a takeover that was cut short might leave it")
	active, _ = takeOver(t, s)
	put(t, active, "/e", "")
	active, _ = takeOver(t, s)
	if id, _ := active.Restoration(t.Context()); id != "id" || contents(t, s) != "/c /d /e /notes/restoration" {
		t.Errorf("the restoration is %q, and the keys are %q", id, contents(t, s))
	}
}

func TestARestoreIntoAFolderMovesTheRevisionForward(t *testing.T) {
	t.Parallel()
	dir, ctx := t.TempDir(), t.Context()
	folder, err := Claim(slog.Default(), dir)
	if err != nil {
		t.Fatal(err)
	}
	if folder.Restore(ctx, 1, entries(errors.New("cut short"))) == nil || folder.Create(ctx, Peering{}) == nil {
		t.Fatal("a failed restore must keep an empty cluster from starting")
	}
	const revision = 1 << 50
	if err := errors.Join(folder.Restore(ctx, revision, entries(nil, "/a")), folder.Close()); err != nil {
		t.Fatal(err)
	}
	s, _ := open(t, dir)
	takeOver(t, s)
	if _, err := s.Changes(ctx, revision+1000); !errors.Is(err, ErrCompacted) || contents(t, s) != "/a /notes/restoration" {
		t.Errorf("an old watch gets %v, and the keys are %q", err, contents(t, s))
	}
}

var updates = flag.Int("updates", 0, "how many updates the store must stay small through")

func TestManyUpdatesLeaveTheStoreSmall(t *testing.T) {
	if *updates == 0 {
		t.Skip("it takes minutes; run it with -updates=1000000")
	}
	dir := t.TempDir()
	s, _ := open(t, dir)
	var writers sync.WaitGroup
	for w := range 50 {
		writers.Go(func() {
			for range *updates / 50 {
				put(t, s, fmt.Sprint("k", w), strings.Repeat("x", 1000))
			}
		})
	}
	writers.Wait()
	var total int64
	err := filepath.Walk(dir, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			total += file.Size()
		}
		return nil
	})
	// The log is trimmed only twice a minute.
	database := s.member.Backend().Size()
	if t.Logf("database %d MiB, folder %d MiB", database>>20, total>>20); err != nil || database > 128<<20 || total > 1<<30 {
		t.Error("that is too large", err)
	}
}
