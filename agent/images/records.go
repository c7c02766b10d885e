package images

import (
	"context"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/distribution/reference"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sys/unix"
)

// syncDisk makes unpacked files durable, which containerd does not. Without
// it, a power cut leaves an image that is present but full of empty files.
func (s *Store) syncDisk() error {
	dir, err := os.Open(s.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}

// releaseBuffers returns the megabytes that an image passed through, which an
// idle agent would keep for minutes. A pool lets go in the second collection.
func releaseBuffers() {
	runtime.GC()
	debug.FreeOSMemory()
}

// record gives an unpacked image its ID and its name. A name or ID that was once
// imported stays marked so.
func (s *Store) record(ctx context.Context, name reference.Named, target imagespec.Descriptor, imported bool) (*Image, error) {
	s.records.Lock()
	defer s.records.Unlock()
	named := images.Image{Name: name.String(), Target: target}
	if imported {
		named.Labels = map[string]string{importedLabel: "true"}
	}
	if _, err := s.put(ctx, images.Image{Name: idOf(name, target), Target: target, Labels: named.Labels}); err != nil {
		return nil, err
	}
	named, err := s.put(ctx, named)
	if err != nil {
		return nil, err
	}
	return s.load(ctx, name, named)
}

func (s *Store) put(ctx context.Context, record images.Image) (images.Image, error) {
	stored, err := s.client.ImageService().Create(ctx, record)
	if !errdefs.IsAlreadyExists(err) {
		return stored, err
	}
	fields := []string{"target"}
	if record.Labels != nil {
		fields = append(fields, "labels")
	}
	return s.client.ImageService().Update(ctx, record, fields...)
}

// RemoveUnused removes images, the longest unused first, until enough says so,
// and returns their IDs. It spares imported images, those whose IDs are inUse,
// and those that were pulled or asked for after the given time.
func (s *Store) RemoveUnused(ctx context.Context, inUse map[string]bool, after time.Time, enough func() bool) ([]string, error) {
	s.records.Lock()
	defer s.records.Unlock()
	records, err := s.client.ImageService().List(ctx)
	if err != nil {
		return nil, err
	}
	names, spared, lastUsed := map[string][]string{}, map[string]bool{}, map[string]time.Time{}
	s.mu.Lock()
	for _, record := range records {
		name, err := parseName(record.Name)
		if err != nil {
			continue
		}
		id := idOf(name, record.Target)
		names[id] = append(names[id], record.Name)
		spared[id] = spared[id] || inUse[id] || record.Labels[importedLabel] != ""
		lastUsed[id] = slices.MaxFunc([]time.Time{lastUsed[id], s.lastUsed[id], record.UpdatedAt}, time.Time.Compare)
	}
	s.mu.Unlock()

	var removed []string
	for _, id := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return lastUsed[a].Compare(lastUsed[b]) }) {
		if spared[id] || lastUsed[id].After(after) || enough() || !s.forget(id, after) {
			continue
		}
		for _, name := range names[id] {
			if err := s.client.ImageService().Delete(ctx, name, images.SynchronousDelete()); err != nil {
				return removed, err
			}
		}
		removed = append(removed, id)
	}
	return removed, nil
}

// forget drops an image from the cache, unless it has just been handed out.
func (s *Store) forget(id string, after time.Time) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastUsed[id].After(after) {
		return false
	}
	delete(s.lastUsed, id)
	maps.DeleteFunc(s.byName, func(_ string, image *Image) bool { return image.ID == id })
	return true
}
