package backup

import (
	"archive/tar"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"

	"coracle/controlplane/archives"
	"coracle/controlplane/store"
)

var errNoBackup = errors.New("this is not a file that `coracle backup` wrote")

// Reader reads a backup once, from its start to its end.
type Reader struct {
	Header
	unpacked io.Reader
	files    *tar.Reader
}

// NewReader reads a backup's header.
func NewReader(from io.Reader) (*Reader, error) {
	unpacked, err := gzip.NewReader(from)
	if err != nil {
		return nil, errNoBackup
	}
	r := &Reader{unpacked: unpacked, files: tar.NewReader(unpacked)}
	if first, err := r.files.Next(); err != nil || first.Name != headerName || json.NewDecoder(io.LimitReader(r.files, 1<<20)).Decode(&r.Header) != nil {
		return nil, errNoBackup
	}
	if r.Format < 1 || r.Format > format {
		return nil, fmt.Errorf("the backup has format %d, and this server reads format %d; use the version that wrote it", r.Format, format)
	}
	return r, nil
}

// Entries saves the image archives in a folder, and yields the stored objects. It ends
// with an error unless the whole backup is intact.
func (r *Reader) Entries(images archives.Folder) store.Entries {
	return func(yield func(store.Entry, error) bool) {
		for objects := 0; ; objects++ {
			entry, err := r.next(images)
			if errors.Is(err, io.EOF) {
				if err = r.checkEnd(objects); err == nil {
					return
				}
			}
			if err != nil {
				yield(entry, fmt.Errorf("read the backup: %w", err))
				return
			}
			if !yield(entry, nil) {
				return
			}
		}
	}
}

// checkEnd reads on to the checksum. A file cut between gzip's two members has a good one, but no objects.
func (r *Reader) checkEnd(objects int) error {
	if objects == 0 {
		return io.ErrUnexpectedEOF
	}
	_, err := io.Copy(io.Discard, r.unpacked)
	return err
}

func (r *Reader) next(images archives.Folder) (entry store.Entry, err error) {
	for {
		file, err := r.files.Next()
		if err != nil {
			return entry, err
		}
		if name, isArchive := strings.CutPrefix(file.Name, archivesPrefix); isArchive {
			if err := images.Save(name, r.files); err != nil {
				return entry, err
			}
			continue
		}
		name, isObject := strings.CutPrefix(file.Name, objectsPrefix)
		if entry.Key, err = url.PathUnescape(name); err != nil || !isObject || file.Size > store.MaxValueBytes {
			return entry, fmt.Errorf("%q does not belong in it", file.Name)
		}
		entry.Value, err = io.ReadAll(r.files)
		return entry, err
	}
}
