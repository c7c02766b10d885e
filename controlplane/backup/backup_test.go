package backup_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"

	"coracle/controlplane/archives"
	"coracle/controlplane/backup"
	"coracle/controlplane/pki"
	"coracle/controlplane/store"
)

func TestABackupReadsBackWholeOrNotAtAll(t *testing.T) {
	check := func(_ any, err error) {
		if t.Helper(); err != nil {
			t.Fatal(err)
		}
	}
	etcd, err := store.Open(t.Context(), slog.Default(), t.TempDir())
	check(nil, err)
	defer etcd.Close()
	want := map[string]string{"/registry/a": "1", "/registry/odd \x00 ü/..%": "2", "/registry/" + strings.Repeat("long", 99): ""}
	for key, value := range want {
		check(etcd.Client().Put(t.Context(), key, value))
	}
	images, copies := archives.Folder(t.TempDir()), archives.Folder(t.TempDir())
	check(nil, images.Save(fmt.Sprintf("1-%x", sha256.Sum256([]byte("image"))), strings.NewReader("image")))
	var file bytes.Buffer
	check(nil, backup.Write(t.Context(), &file, etcd, pki.Keys{"key": []byte("secret")}, images))

	read := func(data []byte) (map[string]string, error) {
		saved, err := backup.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, err
		}
		got := map[string]string{}
		for entry, err := range saved.Entries(copies) {
			if err != nil {
				return nil, err
			}
			got[entry.Key] = string(entry.Value)
		}
		return got, nil
	}
	got, err := read(file.Bytes())
	if files, _ := copies.Files(); err != nil || !maps.Equal(got, want) || len(files) != 1 {
		t.Fatalf("got %q and the archives %v: %v", got, files, err)
	}
	for at := range file.Len() {
		if _, err := read(file.Bytes()[:at]); err == nil {
			t.Errorf("the first %d of %d bytes pass for a backup", at, file.Len())
		}
		damaged := bytes.Clone(file.Bytes())
		damaged[at] ^= 0x10
		if got, err := read(damaged); err == nil && !maps.Equal(got, want) {
			t.Errorf("with byte %d damaged it reads %q", at, got)
		}
	}
}
