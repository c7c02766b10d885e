package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

func open(t *testing.T, dir string) (s *Store, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	s, err := Open(ctx, slog.New(slog.NewTextHandler(t.Output(), nil)), dir)
	if err != nil {
		t.Fatal(err)
	}
	done := make(chan error)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Error(err)
		}
		s.Close()
	})
	t.Cleanup(stop)
	return s, stop
}

func put(t *testing.T, s *Store, key, value string) {
	if _, err := s.client.Put(t.Context(), key, value); err != nil {
		t.Fatal(err)
	}
}

func TestWritesSurviveReopening(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	// Each start replays more of the log than etcd keeps in memory.
	const batch = 250
	for round := range int64(3) {
		s, stop := open(t, dir)
		found, err := s.client.KV.Get(t.Context(), "k", clientv3.WithPrefix(), clientv3.WithCountOnly())
		if err != nil || found.Count != round*batch || s.Revision() != round*batch+1 {
			t.Fatalf("round %d: got %v, %v at revision %d", round, found, err, s.Revision())
		}
		for i := range batch {
			put(t, s, fmt.Sprint("k", round, "-", i), "v")
		}
		stop()
	}
}

func TestAFirstStartThatWasCutShortIsDoneAgain(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	log := filepath.Join(dir, "etcd.new", "member", "wal", "0000000000000000-0000000000000000.wal")
	if err := errors.Join(os.MkdirAll(filepath.Dir(log), 0o700), os.WriteFile(log, nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	s, _ := open(t, dir)
	put(t, s, "k", "v")
	if _, err := os.Stat(filepath.Join(dir, "etcd.new")); err == nil {
		t.Error("the unfinished folder is still there")
	}
}

func TestAFolderInUseOrOfANewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	used, newer := t.TempDir(), t.TempDir()
	open(t, used)
	if err := os.WriteFile(filepath.Join(newer, "format"), []byte("99\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for dir, want := range map[string]string{used: "in use by another server", newer: "run the newer version"} {
		if _, err := Open(t.Context(), slog.Default(), dir); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if entries, _ := os.ReadDir(newer); len(entries) != 1 {
		t.Errorf("the newer folder now holds %v", entries)
	}
}

// Readers start at random revisions, in the journal and before it.
func TestChangesMissAndRepeatNothing(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	random, first := rand.New(rand.NewPCG(1, 2)), s.Revision()+1
	var history []string // by revision from first
	values := map[string]string{}
	for i := range 200 {
		key, value := fmt.Sprint("ab"[random.IntN(2):][:1], random.IntN(3)), fmt.Sprintf("%03d", i)
		if values[key] != "" && random.IntN(4) == 0 {
			value = ""
			if _, err := s.client.Delete(t.Context(), key); err != nil {
				t.Fatal(err)
			}
		} else {
			put(t, s, key, value+strings.Repeat(" ", random.IntN(60_000)))
		}
		history = append(history, fmt.Sprint(key, ":", values[key], ">", value))
		values[key] = value
	}
	var readers sync.WaitGroup
	for range 20 {
		from := random.IntN(len(history))
		readers.Go(func() {
			want, got := strings.Join(history[from:], ""), ""
			for after := first + int64(from) - 1; len(got) < len(want); {
				events, err := s.Changes(t.Context(), after)
				if err != nil {
					t.Error(err)
					return
				}
				for _, e := range events {
					got += fmt.Sprintf("%s:%.3s>%.3s", e.Kv.Key, e.PrevKv.GetValue(), e.Kv.Value)
				}
				after = lastRevision(events)
			}
			if got != want {
				t.Errorf("from %d: got %s, want %s", from, got, want)
			}
		})
	}
	readers.Wait()
}

func TestTheHistoryIsCompactedUnattended(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	start, value := s.Revision(), strings.Repeat("x", 1<<20)
	for s.member.KV().FirstRev() <= start+1 {
		if s.Revision() > 500 {
			t.Fatal("500 MiB were written, and nothing was compacted")
		}
		put(t, s, "k", value)
	}
	if _, err := s.Changes(t.Context(), start); !errors.Is(err, ErrCompacted) {
		t.Errorf("got %v, want %v", err, ErrCompacted)
	}
}

func TestDeletedDataLeavesTheDisk(t *testing.T) {
	t.Parallel()
	s, _ := open(t, t.TempDir())
	for i := range wastedBytes>>20 + 8 {
		put(t, s, fmt.Sprint("k", i), strings.Repeat("x", 1<<20))
	}
	if _, err := s.client.Delete(t.Context(), "k", clientv3.WithPrefix()); err != nil {
		t.Fatal(err)
	}
	// Freed pages count only after later commits.
	for deadline := time.Now().Add(time.Minute); s.member.Backend().Size() > 1<<20; {
		put(t, s, "tick", "")
		if err := s.Compact(t.Context(), s.Revision()); err != nil || time.Now().After(deadline) {
			t.Fatalf("the database still takes %d bytes: %v", s.member.Backend().Size(), err)
		}
	}
}
