package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
)

// format numbers the layout of the data folder and the encoding of its objects.
const format = 1

// claimFolder takes the data folder for this process, until the result is closed.
// It changes nothing in a folder of a format that it does not know.
func claimFolder(dir string) (io.Closer, error) {
	marker := filepath.Join(dir, "format")
	text, err := os.ReadFile(marker)
	if errors.Is(err, fs.ErrNotExist) {
		text = fmt.Appendln(nil, format)
		if err = os.MkdirAll(dir, 0o700); err == nil {
			err = atomicwriter.WriteFile(marker, text, 0o600)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("open the data folder: %w", err)
	}
	if found := strings.TrimSpace(string(text)); found != strconv.Itoa(format) {
		return nil, fmt.Errorf("data folder %s has format %q, and this server reads format %d; run the newer version that wrote it", dir, found, format)
	}
	lock, err := fileutil.TryLockFile(marker, os.O_WRONLY, 0)
	if errors.Is(err, fileutil.ErrLocked) {
		return nil, fmt.Errorf("data folder %s is in use by another server; stop that one, or pick another folder", dir)
	}
	return lock, err
}

func renameDurably(from, to string) error {
	parent, err := os.Open(filepath.Dir(to))
	if err != nil {
		return err
	}
	defer parent.Close()
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return parent.Sync()
}
