package archives

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"coracle/internal/retry"
)

// Folder is the path of one server's copies of the archives.
type Folder string

var fileName = regexp.MustCompile(`^[0-9]+-([0-9a-f]{64})$`)

func (a *Archive) file() string { return fmt.Sprintf("%d-%s", a.Number, a.Digest) }

func (f Folder) path(file string) string { return filepath.Join(string(f), file) }

// Files returns the names of the whole archives.
func (f Folder) Files() (names []string, err error) {
	files, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, file := range files {
		if fileName.MatchString(file.Name()) {
			names = append(names, file.Name())
		}
	}
	return names, err
}

// Save stores a copy of another folder's file, if it is whole.
func (f Folder) Save(file string, from io.Reader) error {
	return f.receive(from, func(digest string) (string, error) {
		if parts := fileName.FindStringSubmatch(file); parts == nil || parts[1] != digest {
			return "", fmt.Errorf("the copy of archive %q is damaged", file)
		}
		return file, nil
	})
}

// receive writes a file durably, under the name that it is given once its digest is known.
func (f Folder) receive(from io.Reader, name func(digest string) (string, error)) error {
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return err
	}
	incoming, err := os.CreateTemp(string(f), "incoming-")
	if err != nil {
		return err
	}
	defer os.Remove(incoming.Name())
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(incoming, hash), from)
	if err = cmp.Or(err, incoming.Sync(), incoming.Close()); err != nil {
		return err
	}
	file, err := name(hex.EncodeToString(hash.Sum(nil)))
	if err != nil {
		return err
	}
	folder, err := os.Open(string(f))
	if err != nil {
		return err
	}
	return cmp.Or(os.Rename(incoming.Name(), f.path(file)), folder.Sync(), folder.Close())
}

func (f Folder) keepOnly(archives []*Archive) error {
	files, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, file := range files {
		if !slices.ContainsFunc(archives, func(a *Archive) bool { return a.file() == file.Name() }) {
			err = errors.Join(err, os.Remove(f.path(file.Name())))
		}
	}
	return err
}

// Fetch hands take another server's copy of a file.
type Fetch func(ctx context.Context, file string, take func(io.Reader) error) error

// Complete fetches the listed archives that the folder lacks, until it has all or ctx ends.
func (f Folder) Complete(ctx context.Context, log *slog.Logger, index Index, fetch Fetch) {
	_ = retry.Until(ctx, log, "copy the image archives", func() error { // it fails only when ctx ends
		listed, err := load(ctx, index)
		for _, archive := range listed {
			if _, missing := os.Stat(f.path(archive.file())); missing != nil {
				err = errors.Join(err, fetch(ctx, archive.file(), func(from io.Reader) error { return f.Save(archive.file(), from) }))
			}
		}
		return err
	})
}

// Mirror keeps the folder of a server that is not active equal to the index, until ctx ends.
func (f Folder) Mirror(ctx context.Context, log *slog.Logger, index Index, fetch Fetch) {
	for ctx.Err() == nil {
		changed := index.Changed(ctx)
		f.Complete(ctx, log, index, fetch)
		<-changed
		// Only after a change: an index that is merely behind would lack the newest archive.
		if listed, err := load(ctx, index); err == nil && ctx.Err() == nil {
			if err := f.keepOnly(listed); err != nil {
				log.Warn("an old image archive was not removed", "cause", err)
			}
		}
	}
}
