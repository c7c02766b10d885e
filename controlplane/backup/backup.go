// Package backup is the format of a cluster's backup: a compressed tar file with a
// header, the image archives and the stored objects, in that order. It holds every
// key and Secret of the cluster, and no volume's data.
package backup

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"coracle/controlplane/archives"
	"coracle/controlplane/pki"
	"coracle/controlplane/store"
)

const (
	// Format 2 only adds to 1, but a server that ignored the additions would honour revoked tokens.
	format         = 2
	headerName     = "coracle-backup.json"
	archivesPrefix = "archives/"
	objectsPrefix  = "objects/"
)

// Header is what a backup says of itself.
type Header struct {
	Format   int      `json:"format"`
	Revision int64    `json:"revision"`
	Keys     pki.Keys `json:"keys"`
}

// Write backs up a cluster as it is at one revision, while it runs.
func Write(ctx context.Context, to io.Writer, from *store.Store, keys pki.Keys, images archives.Folder) error {
	header := Header{format, from.Revision(), keys}
	// Copying the archives can take long enough for the revision to be compacted, so
	// the objects are read first, and wait in memory, compressed.
	var objects bytes.Buffer
	err := writePart(&objects, func(files *tar.Writer) error {
		for entry, err := range from.Dump(ctx, header.Revision) {
			if err != nil {
				return fmt.Errorf("read the store: %w", err)
			}
			if err := add(files, objectsPrefix+url.PathEscape(entry.Key), entry.Value); err != nil {
				return err
			}
		}
		return files.Close()
	})
	if err != nil {
		return err
	}
	err = writePart(to, func(files *tar.Writer) error {
		encoded, _ := json.Marshal(header) // plain data always encodes
		return errors.Join(add(files, headerName, encoded), addArchives(files, images), files.Flush())
	})
	if err == nil {
		_, err = objects.WriteTo(to)
	}
	return err
}

// writePart writes one member of the gzip file. Readers take the members as one stream.
func writePart(to io.Writer, fill func(*tar.Writer) error) error {
	packed, _ := gzip.NewWriterLevel(to, gzip.BestSpeed)
	if err := fill(tar.NewWriter(packed)); err != nil {
		return err
	}
	return packed.Close()
}

func add(files *tar.Writer, name string, content []byte) error {
	return addFrom(files, name, int64(len(content)), bytes.NewReader(content))
}

func addFrom(files *tar.Writer, name string, size int64, content io.Reader) error {
	if err := files.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: time.Now()}); err != nil {
		return err
	}
	_, err := io.Copy(files, content)
	return err
}

func addArchives(files *tar.Writer, images archives.Folder) error {
	names, err := images.Files()
	for _, name := range names {
		err = errors.Join(err, addArchive(files, filepath.Join(string(images), name)))
	}
	return err
}

func addArchive(files *tar.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	about, err := file.Stat()
	if err != nil {
		return err
	}
	return addFrom(files, archivesPrefix+about.Name(), about.Size(), file)
}
