// Package datadir keeps a program out of a data folder that a newer release has used.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/mod/semver"

	"coracle/internal/version"
)

const releaseFile = "release"

// Check refuses the folder of a newer release. It changes nothing, and the folder need not exist.
func Check(dir string) error {
	_, err := lastRelease(dir)
	return err
}

// Mark is Check, and then records this release in the folder. It comes before any other write.
func Mark(dir string) error {
	if last, err := lastRelease(dir); err != nil || last == version.Coracle {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return atomicwriter.WriteFile(filepath.Join(dir, releaseFile), []byte(version.Coracle+"\n"), 0o600)
}

// lastRelease is empty for a folder that is new, or from the first release.
func lastRelease(dir string) (string, error) {
	path := filepath.Join(dir, releaseFile)
	text, err := os.ReadFile(path)
	switch last := strings.TrimSpace(string(text)); {
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", err
	case !semver.IsValid(last):
		return "", fmt.Errorf("%s should name the release that last used its folder, like %s; put that back", path, version.Coracle)
	case semver.Compare(last, version.Coracle) > 0:
		return "", fmt.Errorf("data folder %s is from Coracle %s, which is newer than this %s; install %[2]s or later", dir, last, version.Coracle)
	default:
		return last, nil
	}
}
