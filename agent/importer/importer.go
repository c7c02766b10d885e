// Package importer loads the cluster's imported image archives into this node,
// oldest first, so that the newest archive decides what a tag means.
package importer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/atomicwriter"

	"coracle/proto"
)

// Importer notes each finished import as a file in Dir that lists the images.
// A note is only a shortcut: without it the archive is imported again.
type Importer struct {
	Dir    string
	Fetch  func(ctx context.Context, number uint64, to io.Writer) error
	Load   func(ctx context.Context, archive io.Reader) (images []string, err error)
	Report func(*proto.ImportResult)
}

// Import brings the node up to date with the archives, and reports on each.
func (i *Importer) Import(ctx context.Context, archives []*proto.Archive) error {
	if err := os.MkdirAll(i.Dir, 0o700); err != nil {
		return err
	}
	var notes []string
	var failures error
	overwritten := false // an older archive has just been loaded, so the later ones must follow
	for _, archive := range archives {
		note := fmt.Sprintf("%d-%s", archive.GetNumber(), filepath.Base(archive.GetDigest()))
		notes = append(notes, note)
		result := &proto.ImportResult{Number: archive.GetNumber()}
		noted, err := os.ReadFile(filepath.Join(i.Dir, note))
		if result.Images = strings.Fields(string(noted)); err != nil || overwritten {
			if result.Images, err = i.load(ctx, archive); err == nil {
				overwritten = true
				err = atomicwriter.WriteFile(filepath.Join(i.Dir, note), []byte(strings.Join(result.GetImages(), "\n")), 0o600)
			}
		}
		if err != nil {
			result.Error = err.Error()
			failures = errors.Join(failures, fmt.Errorf("import archive %d: %w", archive.GetNumber(), err))
		}
		i.Report(result)
	}
	return errors.Join(failures, i.keepOnly(notes))
}

func (i *Importer) load(ctx context.Context, archive *proto.Archive) ([]string, error) {
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		hash := sha256.New()
		err := i.Fetch(ctx, archive.GetNumber(), io.MultiWriter(hash, writer))
		if err == nil && hex.EncodeToString(hash.Sum(nil)) != archive.GetDigest() {
			err = errors.New("the server's copy of the archive is damaged; import it again")
		}
		writer.CloseWithError(err)
	}()
	images, err := i.Load(ctx, reader)
	if err == nil {
		_, err = io.Copy(io.Discard, reader) // the digest is checked at the very end
	}
	return images, err
}

func (i *Importer) keepOnly(notes []string) error {
	files, err := os.ReadDir(i.Dir)
	for _, file := range files {
		if !slices.Contains(notes, file.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(i.Dir, file.Name())))
		}
	}
	return err
}
