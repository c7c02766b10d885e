package volumes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// pinSubPath mounts a path inside a volume at target, where no container can
// reach it. The kernel resolves the path once, below the volume, and that very
// file is mounted: no link, however it is timed, leads out.
func pinSubPath(volume, subPath, target string) error {
	if !filepath.IsLocal(subPath) || slices.Contains(strings.Split(subPath, "/"), "..") {
		return errors.New("it must be a relative path without '..'")
	}
	root, err := os.Open(volume)
	if err != nil {
		return err
	}
	defer root.Close()
	fd, err := openOrMake(int(root.Fd()), filepath.Clean(subPath))
	if errors.Is(err, unix.EXDEV) {
		return errors.New("a symbolic link in it is absolute or leads out of the volume")
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	info, err := os.Stat(descriptorPath(fd))
	if err != nil {
		return err
	}
	if err := errors.Join(removeTrees(target), os.MkdirAll(filepath.Dir(target), 0o700)); err != nil {
		return err
	}
	if info.IsDir() {
		err = os.Mkdir(target, 0o700)
	} else {
		err = touch(target)
	}
	if err != nil {
		return err
	}
	// Not recursive: detaching a recursive copy would unmount the originals too.
	if err := unix.Mount(descriptorPath(fd), target, "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("bind it: %w", err)
	}
	return nil
}

// openOrMake makes missing folders with the mode of the volume's root.
func openOrMake(root int, path string) (int, error) {
	fd, err := openBeneath(root, path)
	if !errors.Is(err, unix.ENOENT) || path == "." {
		return fd, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(root, &stat); err != nil {
		return -1, err
	}
	parent, err := openOrMake(root, filepath.Dir(path))
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	made := unix.Mkdirat(parent, filepath.Base(path), 0o700)
	if made != nil && !errors.Is(made, unix.EEXIST) {
		return -1, made
	}
	if fd, err = openBeneath(root, path); err != nil || made != nil {
		return fd, err
	}
	if err := unix.Chmod(descriptorPath(fd), stat.Mode&^unix.S_IFMT); err != nil {
		return -1, errors.Join(err, unix.Close(fd))
	}
	return fd, nil
}

func openBeneath(root int, path string) (fd int, err error) {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_MAGICLINKS}
	// The kernel gives up on a link with '..' when any rename or mount happens meanwhile.
	for range 32 {
		if fd, err = unix.Openat2(root, path, &how); !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	return fd, err
}
