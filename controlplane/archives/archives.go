// Package archives keeps imported image archives on the servers, for the nodes
// that join later. An archive goes once later ones hold all of its image names.
package archives

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

const formatVersion = 1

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

// Index is where the list of archives is kept, for every server to read.
type Index interface {
	Read(context.Context) ([]byte, error)
	Write(context.Context, []byte) error
	// Changed returns a channel that is closed at the next change, or when ctx ends.
	Changed(context.Context) <-chan struct{}
}

func load(ctx context.Context, from Index) ([]*Archive, error) {
	var stored index
	data, err := from.Read(ctx)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		return nil, fmt.Errorf("read the list of image archives: %w", err)
	}
	if stored.Version > formatVersion {
		return nil, errors.New("the list of image archives was written by a newer Coracle; upgrade this server")
	}
	return stored.Archives, nil
}

// Store is the active server's folder and the index.
type Store struct {
	folder Folder
	index  Index
	view   *view.View

	mu   sync.Mutex
	kept []*Archive
	last uint64
}

// Open offers the kept archives, and removes what an interrupted import left.
func Open(ctx context.Context, folder Folder, index Index, v *view.View) (*Store, error) {
	kept, err := load(ctx, index)
	if err != nil {
		return nil, err
	}
	s := &Store{folder: folder, index: index, view: v, kept: kept}
	for _, archive := range kept {
		archive.Name, s.last = name(archive.Number), archive.Number
		s.Offer(archive)
	}
	return s, folder.keepOnly(kept)
}

func name(number uint64) string { return strconv.FormatUint(number, 10) }

// Receive saves an archive, which must then be kept or discarded.
func (s *Store) Receive(from io.Reader) (*Archive, error) {
	s.mu.Lock()
	s.last++
	archive := &Archive{ObjectMeta: metav1.ObjectMeta{Name: name(s.last)}, Number: s.last}
	s.mu.Unlock()
	err := s.folder.receive(from, func(digest string) (string, error) {
		archive.Digest = digest
		return archive.file(), nil
	})
	if err != nil {
		return nil, fmt.Errorf("save the archive on the server: %w", err)
	}
	return archive, nil
}

// Offer asks the nodes to import an archive.
func (s *Store) Offer(archive *Archive) { s.view.Put(archive) }

// Read opens the file of an archive that is on offer.
func (s *Store) Read(number uint64) (io.ReadCloser, error) {
	archive := view.Lookup[*Archive](s.view, "", name(number))
	if archive == nil {
		return nil, fmt.Errorf("image archive %d has been withdrawn", number)
	}
	return os.Open(s.folder.path(archive.file()))
}

// Discard withdraws and removes an archive.
func (s *Store) Discard(archive *Archive) error {
	s.view.Remove(view.KeyOf(archive))
	return os.RemoveAll(s.folder.path(archive.file()))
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
		err = s.index.Write(context.Background(), data) // the nodes have the images, whether or not the sender still waits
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
