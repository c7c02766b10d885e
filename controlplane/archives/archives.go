// Package archives keeps imported image archives on the server, for the nodes
// that join later. An archive goes once later ones hold all of its image names.
package archives

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/moby/sys/atomicwriter"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

const (
	indexName     = "index.json"
	formatVersion = 1
)

// Archive is in the view, named by its number, while nodes should hold its images.
type Archive struct {
	metav1.ObjectMeta `json:"-"`
	Number            uint64   `json:"number"`
	Digest            string   `json:"digest"`
	Images            []string `json:"images"`
}

type index struct {
	Version  int        `json:"version"`
	Archives []*Archive `json:"archives"`
}

// Store is a folder with an index, and a file for each archive.
type Store struct {
	dir  string
	view *view.View

	mu   sync.Mutex
	kept []*Archive
	last uint64
}

// Open offers the kept archives, and removes what an interrupted import left.
func Open(dir string, v *view.View) (*Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	var stored index
	data, err := os.ReadFile(filepath.Join(dir, indexName))
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read the index in %s: %w", dir, err)
	}
	if stored.Version > formatVersion {
		return nil, fmt.Errorf("%s was written by a newer Coracle; upgrade this server", dir)
	}
	s := &Store{dir: dir, view: v, kept: stored.Archives}
	wanted := map[string]bool{indexName: true}
	for _, archive := range s.kept {
		archive.Name = name(archive.Number)
		wanted[archive.Name], s.last = true, archive.Number
		s.Offer(archive)
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		if !wanted[file.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(dir, file.Name())))
		}
	}
	return s, err
}

func name(number uint64) string { return strconv.FormatUint(number, 10) }

// Receive saves an archive, which must then be kept or discarded.
func (s *Store) Receive(from io.Reader) (*Archive, error) {
	s.mu.Lock()
	s.last++
	archive := &Archive{ObjectMeta: metav1.ObjectMeta{Name: name(s.last)}, Number: s.last}
	s.mu.Unlock()
	file, err := os.OpenFile(filepath.Join(s.dir, archive.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), from)
	if err = cmp.Or(err, file.Sync(), file.Close()); err != nil {
		return nil, errors.Join(fmt.Errorf("save the archive on the server: %w", err), s.Discard(archive))
	}
	archive.Digest = hex.EncodeToString(hash.Sum(nil))
	return archive, nil
}

// Offer asks the nodes to import an archive.
func (s *Store) Offer(archive *Archive) { s.view.Put(archive) }

// Read opens an archive's file.
func (s *Store) Read(number uint64) (io.ReadCloser, error) {
	return os.Open(filepath.Join(s.dir, name(number)))
}

// Discard withdraws and removes an archive.
func (s *Store) Discard(archive *Archive) error {
	s.view.Remove(view.KeyOf(archive))
	return os.Remove(filepath.Join(s.dir, archive.Name))
}

// Keep records an archive durably, and discards those that it makes needless.
func (s *Store) Keep(archive *Archive, images []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	named := *archive
	named.Images = images
	needed, needless := sift(append(slices.Clone(s.kept), &named))
	data, err := json.Marshal(index{formatVersion, needed})
	if err == nil {
		err = atomicwriter.WriteFile(filepath.Join(s.dir, indexName), data, 0o600)
	}
	if err != nil {
		return fmt.Errorf("record the archive on the server: %w", err)
	}
	s.kept = needed
	for _, old := range needless {
		err = errors.Join(err, s.Discard(old))
	}
	return err
}

// sift returns, oldest first, the archives that are the last to hold some image name.
func sift(all []*Archive) (needed, needless []*Archive) {
	slices.SortFunc(all, func(a, b *Archive) int { return cmp.Compare(b.Number, a.Number) })
	held := map[string]bool{}
	for _, archive := range all {
		before := len(held)
		for _, image := range archive.Images {
			held[image] = true
		}
		if len(held) > before {
			needed = append(needed, archive)
		} else {
			needless = append(needless, archive)
		}
	}
	slices.Reverse(needed)
	return needed, needless
}
