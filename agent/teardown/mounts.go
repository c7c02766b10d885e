package teardown

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func (n Node) unmount() error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	n = Node{resolved(n.DataDir), resolved(n.RunDir), resolved(n.VolumeRoot)}
	var ours []string
	for _, mount := range mounts {
		if n.ownsMount(mount.Mountpoint) {
			ours = append(ours, mount.Mountpoint)
		}
	}
	slices.Sort(ours)
	for _, point := range ours {
		if slices.ContainsFunc(ours, func(other string) bool { return below(other, point) }) {
			// This may be a bind of the user's folder, which would share the unmounting of what is in it.
			_ = unix.Mount("", point, "", unix.MS_PRIVATE|unix.MS_REC, "")
		}
		// What was inside an earlier mount has gone with it.
		failure := unix.Unmount(point, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
		if failure != nil && !errors.Is(failure, unix.EINVAL) && !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w", point, failure))
		}
	}
	return err
}

// ownsMount leaves out the places where a user may have mounted a disk: the data folder, the folders in it, and volumes.
func (n Node) ownsMount(point string) bool {
	return below(point, n.RunDir) || below(filepath.Dir(point), n.DataDir) && !below(point, n.VolumeRoot)
}

func below(path, dir string) bool { return strings.HasPrefix(path, dir+"/") }

// resolved returns a path as the kernel lists it.
func resolved(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return filepath.Clean(path)
}
