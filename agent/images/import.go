package images

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/containerd/v2/core/images/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/containerd/platforms"
	"github.com/distribution/reference"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
)

// OnImport sets the function that hears of each finished import, so that pods
// in back-off can try again. It must not block.
func (s *Store) OnImport(notify func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.onImport = notify
}

// Import loads a docker save or OCI archive, which may be compressed, and
// returns the names of its images. They are never cleaned up. If any of them
// cannot be unpacked, none is added.
func (s *Store) Import(ctx context.Context, file io.Reader) ([]string, error) {
	defer releaseBuffers()
	ctx, dropLayers := s.spool.Hold(ctx)
	defer dropLayers()
	ctx, release, err := s.client.WithLease(ctx)
	if err != nil {
		return nil, err
	}
	defer release(context.WithoutCancel(ctx)) //nolint:errcheck // the lease also expires
	entries, err := s.readArchive(ctx, file)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if err := s.unpack(ctx, entry.target); err != nil {
			return nil, fmt.Errorf("unpack %s: %w", entry.name, err)
		}
	}
	dropLayers() // before the sync would write them
	if err := s.syncDisk(); err != nil {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if _, err := s.record(ctx, entry.name, entry.target, true); err != nil {
			return nil, fmt.Errorf("record %s: %w", entry.name, err)
		}
		names = append(names, entry.name.String())
	}
	s.mu.Lock()
	notify := s.onImport
	s.mu.Unlock()
	notify()
	slices.Sort(names)
	return slices.Compact(names), nil
}

type archiveEntry struct {
	name   reference.Named
	target imagespec.Descriptor
}

// readArchive stores an archive's blobs, and lists its named images.
func (s *Store) readArchive(ctx context.Context, file io.Reader) ([]archiveEntry, error) {
	index, err := s.readIndex(ctx, file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the file as a `docker save` or OCI archive: %w", err)
	}
	var entries []archiveEntry
	for _, target := range index.Manifests {
		text := target.Annotations[images.AnnotationImageName]
		// The standard annotation often holds only a tag, which names nothing.
		if standard := target.Annotations[imagespec.AnnotationRefName]; text == "" && strings.ContainsAny(standard, ":/") {
			text = standard
		}
		if text == "" {
			continue
		}
		name, err := parseName(text)
		if err != nil {
			return nil, err
		}
		entries = append(entries, archiveEntry{name, target})
	}
	if len(entries) == 0 {
		return nil, errors.New("the archive holds no image with a name; save it by name and tag, as in `docker save nginx:1.27`")
	}
	return entries, nil
}

func (s *Store) readIndex(ctx context.Context, file io.Reader) (index imagespec.Index, err error) {
	plain, err := compression.DecompressStream(file)
	if err != nil {
		return index, err
	}
	defer plain.Close()
	root, err := archive.ImportIndex(ctx, s.unpacker.ContentStore(), plain)
	if err != nil {
		return index, err
	}
	encoded, err := content.ReadBlob(ctx, s.unpacker.ContentStore(), root)
	if err != nil {
		return index, err
	}
	return index, json.Unmarshal(encoded, &index)
}

func (s *Store) unpack(ctx context.Context, target imagespec.Descriptor) error {
	store, platform := s.unpacker.ContentStore(), platforms.Default()
	image := containerd.NewImage(s.unpacker, images.Image{Target: target})
	spec, err := image.Spec(ctx)
	if err != nil {
		return fmt.Errorf("the archive lacks it for %s: %w", platforms.DefaultString(), err)
	}
	if spec.Architecture != "" && !platform.Match(spec.Platform) {
		return fmt.Errorf("it is for %s, and this node is %s", platforms.Format(spec.Platform), platforms.DefaultString())
	}
	// These labels keep the manifest and the configuration from being collected, but not the packed layers.
	children := images.LimitManifests(images.FilterPlatforms(images.ChildrenHandler(store), platform), platform, 1)
	if err := images.Walk(ctx, images.SetChildrenMappedLabels(store, children, images.ChildGCLabelsFilterLayers), target); err != nil {
		return err
	}
	return image.Unpack(ctx, Snapshotter)
}
