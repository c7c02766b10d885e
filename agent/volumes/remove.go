package volumes

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// removeTrees removes folders and all in them. A mount inside is detached, and
// its content is left alone. Detaching, unlike a plain unmount, also succeeds
// while a container that mounts the host's root holds a copy of the mount.
func removeTrees(paths ...string) error {
	for _, path := range paths {
		parent, err := os.Open(filepath.Dir(path))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		err = removeEntry(parent, filepath.Base(path))
		parent.Close()
		if err != nil {
			return fmt.Errorf("remove %s: %w", path, err)
		}
	}
	return nil
}

func removeEntry(parent *os.File, name string) error {
	at := int(parent.Fd())
	for {
		err := unix.Unlinkat(at, name, 0)
		if errors.Is(err, unix.EISDIR) {
			err = unix.Unlinkat(at, name, unix.AT_REMOVEDIR)
		}
		switch {
		case err == nil, errors.Is(err, unix.ENOENT):
			return nil
		case errors.Is(err, unix.EBUSY):
			err = unix.Unmount(descriptorPath(at)+"/"+name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		case errors.Is(err, unix.ENOTEMPTY), errors.Is(err, unix.EEXIST):
			err = removeChildren(at, name)
		}
		if err != nil {
			return err
		}
	}
}

func removeChildren(at int, name string) error {
	fd, err := unix.Openat2(at, name, &unix.OpenHow{
		Flags:   unix.O_DIRECTORY | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_SYMLINKS,
	})
	if err != nil {
		return err
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	children, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	if len(children) == 0 {
		return unix.Unlinkat(at, name, unix.AT_REMOVEDIR)
	}
	for _, child := range children {
		if err := removeEntry(dir, child); err != nil {
			return err
		}
	}
	return nil
}

// descriptorPath names the very file that is open, whatever has since happened to its path.
func descriptorPath(fd int) string { return fmt.Sprintf("/proc/self/fd/%d", fd) }
