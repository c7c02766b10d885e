// Package volumes turns a pod's volumes into folders on the node. Every call
// is safe to repeat. Secrets and tokens are written only to memory, and
// removing a pod never follows a mount into data that the pod does not own.
package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

// Store hands out the volumes of a node's pods.
type Store struct {
	memory    string
	localRoot string
}

// Open mounts, unless it is there, the one tmpfs that holds every pod's
// projected files, so that a pod needs no mount of its own for them. The run
// folder's own file system would not do: it usually forbids running scripts.
func Open(runDir, localRoot string) (*Store, error) {
	memory := MemoryDir(runDir)
	if err := mountTmpfs(memory, "mode=0700"); err != nil {
		return nil, err
	}
	return &Store{memory: memory, localRoot: filepath.Clean(localRoot)}, nil
}

// MemoryDir is where Open mounts its tmpfs.
func MemoryDir(runDir string) string { return filepath.Join(runDir, "volumes") }

// Pod returns the volumes of one pod. What must outlive a reboot goes below
// disk, a folder that belongs to that pod alone.
func (s *Store) Pod(uid types.UID, disk string) *Set {
	return &Set{
		localRoot: s.localRoot,
		disk:      filepath.Join(disk, "volumes"),
		memory:    filepath.Join(s.memory, string(uid)),
		ready:     map[string]folder{},
		tokens:    map[tokenKey]token{},
	}
}

// RemoveLocal removes the folder of a discarded local volume. A folder that is
// already gone is no error.
func RemoveLocal(root, name string) error {
	if !filepath.IsAbs(root) || !filepath.IsLocal(name) || name != filepath.Base(name) || name == "." {
		return fmt.Errorf("remove volume %q: it is not the name of a folder in %q", name, root)
	}
	if err := removeTrees(filepath.Join(root, name)); err != nil {
		return fmt.Errorf("remove volume %q: %w", name, err)
	}
	return nil
}

func mountTmpfs(dir, options string) error {
	if mounted, err := mountPoint(dir); mounted || err != nil {
		return err
	}
	const flags = unix.MS_NOSUID | unix.MS_NODEV
	err := unix.Mount("tmpfs", dir, "tmpfs", flags, options+",noswap")
	if errors.Is(err, unix.EINVAL) { // noswap came with Linux 6.4
		err = unix.Mount("tmpfs", dir, "tmpfs", flags, options)
	}
	if err != nil {
		return fmt.Errorf("mount a tmpfs at %s: %w", dir, err)
	}
	return nil
}

// mountPoint makes the folder, and reports whether something is mounted on it.
func mountPoint(dir string) (mounted bool, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return false, err
	}
	return mountinfo.Mounted(dir)
}
