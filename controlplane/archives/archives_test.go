package archives_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"coracle/controlplane/archives"
	"coracle/controlplane/view"
)

func TestOnlyNeededArchivesOutliveARestart(t *testing.T) {
	dir := t.TempDir()
	store, err := archives.Open(dir, view.New())
	if err != nil {
		t.Fatal(err)
	}
	// The first is outdone by the next two together, and the last is never confirmed.
	for _, images := range []string{"a b", "a", "b c", ""} {
		archive, err := store.Receive(strings.NewReader(images))
		if err == nil && images != "" {
			err = store.Keep(archive, strings.Fields(images))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	v := view.New()
	if _, err := archives.Open(dir, v); err != nil {
		t.Fatal(err)
	}
	var offered []string
	v.Read(func(r *view.Reader) {
		for _, archive := range view.All[*archives.Archive](r) {
			offered = append(offered, archive.Name)
		}
	})
	if files, _ := os.ReadDir(dir); !slices.Equal(offered, []string{"2", "3"}) || len(files) != 3 {
		t.Errorf("offered %v from %v", offered, files)
	}
}

func TestANewerFormatIsRefusedUntouched(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{"index.json": `{"version":2}`, "1": "data"} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	_, err := archives.Open(dir, view.New())
	if files, _ := os.ReadDir(dir); err == nil || len(files) != 2 {
		t.Errorf("error %v, files %v", err, files)
	}
}
