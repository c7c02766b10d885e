package unpacking

import (
	"bufio"
	"context"
	"io"
	"strings"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/content"
	"github.com/containerd/containerd/v2/core/diff"
	"github.com/containerd/containerd/v2/core/mount"
	"github.com/containerd/containerd/v2/pkg/archive"
	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/opencontainers/go-digest"
	imagespec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Applier is containerd's diff service, except that it extracts layers itself, into the folders of overlayfs snapshots.
type Applier struct {
	containerd.DiffService
	Layers content.Provider
}

// Apply returns the digest of the uncompressed layer, for the caller to check.
func (a Applier) Apply(ctx context.Context, layer imagespec.Descriptor, snapshot []mount.Mount, _ ...diff.ApplyOpt) (applied imagespec.Descriptor, err error) {
	packed, err := a.Layers.ReaderAt(ctx, layer)
	if err != nil {
		return applied, err
	}
	defer packed.Close()
	plain, err := compression.DecompressStream(bufio.NewReaderSize(content.NewReader(packed), 256<<10))
	if err != nil {
		return applied, err
	}
	defer plain.Close()
	digester := digest.Canonical.Digester()
	files := io.TeeReader(plain, digester.Hash())
	// The first layer's snapshot is a bind mount.
	folder, options := snapshot[0].Source, []archive.ApplyOpt{}
	if upper := Folders(snapshot, "upperdir"); upper != nil {
		folder = upper[0]
		options = append(options, archive.WithConvertWhiteout(archive.OverlayConvertWhiteout), archive.WithParents(Folders(snapshot, "lowerdir")))
	}
	if _, err = archive.Apply(ctx, folder, files, options...); err == nil {
		_, err = io.Copy(io.Discard, files) // the padding counts towards the digest
	}
	return imagespec.Descriptor{MediaType: imagespec.MediaTypeImageLayer, Digest: digester.Digest()}, err
}

// Folders returns those that an option of a snapshot's overlay mount names, if it has it.
func Folders(snapshot []mount.Mount, option string) []string {
	for _, given := range snapshot[0].Options {
		if folders, found := strings.CutPrefix(given, option+"="); found {
			return strings.Split(folders, ":")
		}
	}
	return nil
}
