package volumes

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const (
	groupFileBits   = 0o660
	groupFolderBits = 0o770 | unix.S_ISGID
)

// handToGroupOnce leaves a mark that lasts until a reboot, so that a restarted
// agent does not loosen the modes that a running application has set since.
func (s *Set) handToGroupOnce(name, dir string, security *corev1.PodSecurityContext) error {
	if security == nil || security.FSGroup == nil {
		return nil
	}
	mark := filepath.Join(s.memory, "grouped", name)
	if _, err := os.Stat(mark); err == nil {
		return nil
	}
	if err := handToGroup(dir, security); err != nil {
		return err
	}
	return os.MkdirAll(mark, 0o700)
}

// handToGroup lets the pod's fsGroup read and write all below dir. It works
// through descriptors, so a container that swaps a file for a link meanwhile
// cannot steer it out of the volume.
func handToGroup(dir string, security *corev1.PodSecurityContext) error {
	root, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	group := uint32(*security.FSGroup)
	if ptr.Deref(security.FSGroupChangePolicy, "") == corev1.FSGroupChangeOnRootMismatch {
		var stat unix.Stat_t
		if err := unix.Fstat(int(root.Fd()), &stat); err != nil || stat.Gid == group && stat.Mode&groupFolderBits == groupFolderBits {
			return err
		}
	}
	return regroup(int(root.Fd()), ".", group)
}

// regroup changes a folder after its content, so that a matching root means a finished job.
func regroup(at int, name string, group uint32) error {
	fd, err := unix.Openat(at, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	bits := uint32(groupFileBits)
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFLNK:
		return nil
	case unix.S_IFDIR:
		bits = groupFolderBits
		children, err := os.ReadDir(descriptorPath(fd))
		for i := 0; i < len(children) && err == nil; i++ {
			err = regroup(fd, children[i].Name(), group)
		}
		if err != nil {
			return err
		}
	}
	if stat.Gid == group && stat.Mode&bits == bits {
		return nil
	}
	if err := unix.Fchownat(fd, "", -1, int(group), unix.AT_EMPTY_PATH); err != nil {
		return err
	}
	return unix.Chmod(descriptorPath(fd), stat.Mode&^unix.S_IFMT|bits)
}
