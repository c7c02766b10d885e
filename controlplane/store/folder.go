package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"

	"coracle/internal/datadir"
)

// format numbers the layout of the data folder and the encoding of its objects.
// Format 2 only adds to 1, but a server that ignored the additions would honour revoked tokens.
const format = 2

// Folder is a server's data folder, which one process has at a time.
type Folder struct {
	io.Closer
	log *slog.Logger
	dir string
}

// Claim takes a data folder until it is closed. It changes nothing in a folder of
// a newer release, or of a format that it does not know.
func Claim(log *slog.Logger, dir string) (*Folder, error) {
	if err := datadir.Check(dir); err != nil {
		return nil, err
	}
	marker := filepath.Join(dir, "format")
	text, err := os.ReadFile(marker)
	if errors.Is(err, fs.ErrNotExist) {
		text = fmt.Appendln(nil, format)
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = atomicwriter.WriteFile(marker, text, 0o600)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the data folder: %w", err)
	}
	found := strings.TrimSpace(string(text))
	if found != "1" && found != strconv.Itoa(format) {
		return nil, fmt.Errorf("data folder %s has format %q, and this server reads format %d; run the newer version that wrote it", dir, found, format)
	}
	lock, err := fileutil.TryLockFile(marker, os.O_WRONLY, 0)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data folder %s is in use by another server; stop that one, or pick another folder", dir)
	} else if err != nil {
		return nil, err
	}
	if err = datadir.Mark(dir); err == nil && found != strconv.Itoa(format) {
		// In place, since the lock is on this file.
		_, err = lock.Write(fmt.Appendln(nil, format))
		err = errors.Join(err, lock.Sync())
	}
	if err != nil {
		lock.Close()
		return nil, fmt.Errorf("mark the data folder: %w", err)
	}
	return &Folder{lock, log, dir}, nil
}

// HasStore says whether Create, Join or Restore has finished in the folder.
func (f *Folder) HasStore() bool {
	_, err := os.Stat(f.memberDir())
	return !errors.Is(err, fs.ErrNotExist)
}

func (f *Folder) memberDir() string { return filepath.Join(f.dir, "etcd") }

// build has fill make a member in a folder aside, and then moves that into place.
// etcd never comes up from a first start that was cut short.
func (f *Folder) build(aside string, fill func(dir string) error) error {
	aside = filepath.Join(f.dir, aside)
	if err := os.RemoveAll(aside); err != nil {
		return err
	}
	if err := fill(aside); err != nil {
		return err
	}
	parent, err := os.Open(f.dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := os.Rename(aside, f.memberDir()); err != nil {
		return err
	}
	return parent.Sync()
}
