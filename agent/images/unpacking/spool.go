// Package unpacking takes an image's layers to their snapshots without sending them through
// containerd, which would hash each twice more, and sync a packed copy that it then throws away.
package unpacking

import (
	"context"
	"io"
	"os"
	"sync"

	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	"github.com/opencontainers/go-digest"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// largestManifest is what registries allow. An archive does not say which of its blobs are layers.
const largestManifest = 4 << 20

// Spool is containerd's content store, except that it keeps layers itself, and only while they are held.
// Their files have no names, so a crash leaves nothing behind.
type Spool struct {
	content.Store
	dir string

	mu     sync.Mutex
	layers map[digest.Digest]*layer
	// arriving has a channel for each layer that is being written, which is closed at the end.
	arriving map[digest.Digest]chan struct{}
}

type layer struct {
	file  *os.File
	size  int64
	holds sets.Set[*hold]
}

// NewSpool keeps its files on the disk of dir.
func NewSpool(store content.Store, dir string) *Spool {
	return &Spool{Store: store, dir: dir, layers: map[digest.Digest]*layer{}, arriving: map[digest.Digest]chan struct{}{}}
}

type holdKey struct{}

// A hold is one pull's or import's claim on layers.
type hold struct{ ended bool }

// Hold keeps the layers that are written under the returned context until release. Pulls that overlap share theirs.
func (s *Spool) Hold(ctx context.Context) (_ context.Context, release func()) {
	own := &hold{}
	return context.WithValue(ctx, holdKey{}, own), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		own.ended = true
		for id, kept := range s.layers {
			if kept.holds.Delete(own).Len() == 0 {
				kept.file.Close()
				delete(s.layers, id)
			}
		}
	}
}

func (s *Spool) find(id digest.Digest) (found *layer, kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	found, kept = s.layers[id]
	return found, kept
}

// keep takes over a whole layer's file.
func (s *Spool) keep(holder *hold, id digest.Digest, whole layer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.share(holder, id) || holder.ended {
		whole.file.Close()
		return
	}
	whole.holds = sets.New(holder)
	s.layers[id] = &whole
}

// share reports whether the layer is there already.
func (s *Spool) share(holder *hold, id digest.Digest) bool {
	kept := s.layers[id]
	if kept != nil && !holder.ended {
		kept.holds.Insert(holder)
	}
	return kept != nil
}

// Writer implements content.Store.
func (s *Spool) Writer(ctx context.Context, options ...content.WriterOpt) (content.Writer, error) {
	var asked content.WriterOpts
	for _, option := range options {
		if err := option(&asked); err != nil {
			return nil, err
		}
	}
	blob := asked.Desc
	holder, held := ctx.Value(holdKey{}).(*hold)
	if isLayer := images.IsLayerType(blob.MediaType) || blob.MediaType == "" && blob.Size > largestManifest; !isLayer || !held {
		return s.Store.Writer(ctx, options...)
	}
	done, err := s.claim(ctx, holder, blob.Digest)
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(s.dir, "layer")
	if err == nil {
		err = os.Remove(file.Name())
	}
	if err != nil {
		done()
		return nil, err
	}
	algorithm := digest.Canonical
	if blob.Digest.Validate() == nil {
		algorithm = blob.Digest.Algorithm()
	}
	return &writer{spool: s, holder: holder, layer: layer{file: file}, digester: algorithm.Digester(), done: done}, nil
}

// claim waits for whoever is writing the same layer, and fails if that one succeeds.
func (s *Spool) claim(ctx context.Context, holder *hold, id digest.Digest) (done func(), err error) {
	if id == "" {
		return func() {}, nil
	}
	for own := make(chan struct{}); ; {
		s.mu.Lock()
		kept, other := s.share(holder, id), s.arriving[id]
		if !kept && other == nil {
			s.arriving[id] = own
		}
		s.mu.Unlock()
		switch {
		case kept:
			return nil, errdefs.ErrAlreadyExists
		case other == nil:
			return sync.OnceFunc(func() {
				s.mu.Lock()
				defer s.mu.Unlock()
				delete(s.arriving, id)
				close(own)
			}), nil
		}
		select {
		case <-other:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// ReaderAt implements content.Store.
func (s *Spool) ReaderAt(ctx context.Context, blob imagespec.Descriptor) (content.ReaderAt, error) {
	if found, kept := s.find(blob.Digest); kept {
		return reader{io.NewSectionReader(found.file, 0, found.size)}, nil
	}
	return s.Store.ReaderAt(ctx, blob)
}

type reader struct{ *io.SectionReader }

func (reader) Close() error { return nil }

// Info implements content.Store.
func (s *Spool) Info(ctx context.Context, id digest.Digest) (content.Info, error) {
	if found, kept := s.find(id); kept {
		return content.Info{Digest: id, Size: found.size}, nil
	}
	return s.Store.Info(ctx, id)
}

// Update implements content.Store. A layer's labels would not outlast it.
func (s *Spool) Update(ctx context.Context, info content.Info, fields ...string) (content.Info, error) {
	if _, kept := s.find(info.Digest); kept {
		return info, nil
	}
	return s.Store.Update(ctx, info, fields...)
}
