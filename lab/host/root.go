package host

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// systemFolders are the folders that a host needs and that may be file systems of their own.
var systemFolders = []string{"/usr", "/usr/local", "/var", "/opt", "/home", "/nix"}

// switchRoot builds the host's file tree, and lets go of the machine's mounts.
func switchRoot(spec Spec) error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	// From here on, paths are relative: overlay options cannot hold every name.
	if err := os.Chdir(spec.Disk); err != nil {
		return err
	}
	const root = "root"
	if err := mountOverlays(root); err != nil {
		return err
	}
	if err := mountKernelFolders(root); err != nil {
		return err
	}
	if err := mountFolders(root, spec); err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot_root: %w", err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount the machine's root: %w", err)
	}
	return os.Chdir("/")
}

// mountOverlays shows the machine's files at root, and keeps changes on the host's disk.
func mountOverlays(root string) error {
	folders := []string{"/"}
	for _, folder := range systemFolders {
		if mounted, _ := mountinfo.Mounted(folder); mounted {
			folders = append(folders, folder)
		}
	}
	for _, folder := range folders {
		layer := filepath.Join("layers", url.PathEscape("root"+filepath.Clean(folder)))
		for _, dir := range []string{"/changes", "/work"} {
			if err := os.MkdirAll(layer+dir, 0o755); err != nil {
				return err
			}
		}
		options := fmt.Sprintf("lowerdir=%s,upperdir=%s/changes,workdir=%[2]s/work,index=off", folder, layer)
		if err := mount("overlay", filepath.Join(root, folder), "overlay", 0, options); err != nil {
			return fmt.Errorf("%w; run `modprobe overlay`, or set CORACLE_LAB_DIR to a folder on ext4, XFS or Btrfs", err)
		}
	}
	return nil
}

func mountKernelFolders(root string) error {
	const plain = unix.MS_NOSUID | unix.MS_NODEV
	for _, m := range []struct {
		source, target, kind string
		flags                uintptr
		options              string
	}{
		{"proc", "/proc", "proc", plain, ""},
		{"sysfs", "/sys", "sysfs", plain, ""},
		{"/dev", "/dev", "", unix.MS_BIND | unix.MS_REC, ""},
		{"tmpfs", "/dev/shm", "tmpfs", plain, ""},
		{"tmpfs", "/run", "tmpfs", plain, "mode=755"},
	} {
		if err := mount(m.source, root+m.target, m.kind, m.flags, m.options); err != nil {
			return err
		}
	}
	return nil
}

func mountFolders(root string, spec Spec) error {
	for target, source := range spec.Folders {
		if err := mount(source, root+target, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	for target, source := range spec.ReadOnly {
		for _, flags := range []uintptr{unix.MS_BIND, unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY} {
			if err := mount(source, root+target, "", flags, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// mount makes the target folder if need be.
func mount(source, target, kind string, flags uintptr, options string) error {
	if err := os.MkdirAll(target, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}
