package archives_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"coracle/controlplane/archives"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

func check(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func newIndex(t *testing.T) store.Note {
	etcd, err := store.Open(t.Context(), slog.Default(), t.TempDir())
	check(t, err)
	t.Cleanup(etcd.Close)
	return etcd.Note("archives")
}

func TestOnlyNeededArchivesOutliveARestartAndReachAnotherServer(t *testing.T) {
	ctx, dir, index := t.Context(), t.TempDir(), newIndex(t)
	kept, err := archives.Open(ctx, archives.Folder(dir), index, view.New())
	check(t, err)
	// The first is outdone by the next two together, and the last is never confirmed.
	for _, images := range []string{"a b", "a", "b c", ""} {
		archive, err := kept.Receive(strings.NewReader(images))
		check(t, err)
		if images != "" {
			check(t, kept.Keep(archive, strings.Fields(images)))
		}
	}
	v := view.New()
	_, err = archives.Open(ctx, archives.Folder(dir), index, v)
	check(t, err)
	var offered []string
	v.Read(func(r *view.Reader) {
		for _, archive := range view.All[*archives.Archive](r) {
			offered = append(offered, archive.Name)
		}
	})
	if files, _ := os.ReadDir(dir); !slices.Equal(offered, []string{"2", "3"}) || len(files) != 2 {
		t.Errorf("offered %v from %v", offered, files)
	}

	other, damaged := archives.Folder(t.TempDir()), "damaged on the way"
	other.Complete(ctx, slog.New(slog.DiscardHandler), index, func(_ context.Context, file string, take func(io.Reader) error) error {
		content, err := os.ReadFile(filepath.Join(dir, file))
		check(t, err)
		defer func() { damaged = "" }()
		return take(strings.NewReader(string(content) + damaged))
	})
	successor, err := archives.Open(ctx, other, index, view.New())
	check(t, err)
	file, err := successor.Read(2)
	check(t, err)
	defer file.Close()
	if content, _ := io.ReadAll(file); string(content) != "a" {
		t.Errorf("the copy holds %q", content)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir, index := t.TempDir(), newIndex(t)
	check(t, index.Write(t.Context(), []byte(`{"version":2}`)))
	check(t, os.WriteFile(filepath.Join(dir, "1"), []byte("data"), 0o600))
	_, err := archives.Open(t.Context(), archives.Folder(dir), index, view.New())
	if files, _ := os.ReadDir(dir); err == nil || len(files) != 1 {
		t.Errorf("error %v, files %v", err, files)
	}
}
