package cgroups

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// filesystem gives the type and the options with which g's hierarchy is mounted.
func (g Group) filesystem() (kind string, options []string) {
	switch {
	case g.unified():
		return "cgroup2", nil
	case strings.HasPrefix(g.Controllers, "name="):
		return "cgroup", []string{"none", g.Controllers}
	}
	return "cgroup", strings.Split(g.Controllers, ",")
}

// inHierarchy calls use with the root of a mount of g's hierarchy that is
// attached nowhere. /sys/fs/cgroup would not do: `ip netns exec` hides it.
func (g Group) inHierarchy(use func(root string) error) error {
	kind, options := g.filesystem()
	config, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return fmt.Errorf("open the %s file system (a lab needs Linux 5.10 or later): %w", kind, err)
	}
	defer unix.Close(config)
	for _, option := range options {
		if key, value, hasValue := strings.Cut(option, "="); hasValue {
			err = unix.FsconfigSetString(config, key, value)
		} else {
			err = unix.FsconfigSetFlag(config, key)
		}
		if err != nil {
			return fmt.Errorf("%s option %s: %w", kind, option, err)
		}
	}
	if err := createKeepingFlags(config); err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	mount, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("mount %s: %w", kind, err)
	}
	defer unix.Close(mount)
	return use(fmt.Sprintf("/proc/self/fd/%d", mount))
}

// createKeepingFlags finishes a mount from a throwaway cgroup namespace. From
// the machine's own, it would reset machine-wide options such as nsdelegate.
func createKeepingFlags(config int) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so no other goroutine gets the thread
		err := unix.Unshare(unix.CLONE_NEWCGROUP)
		if err == nil {
			err = unix.FsconfigCreate(config)
		}
		result <- err
	}()
	return <-result
}

// Enter makes the groups, which the calling thread has joined, the root of a new
// cgroup namespace, and mounts them at dir as a machine's init would.
func Enter(groups []Group, dir string) error {
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("new cgroup namespace: %w", err)
	}
	if len(groups) == 1 && groups[0].unified() {
		return mountUnified(dir)
	}
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755"); err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	for _, group := range groups {
		if err := group.mountLegacy(dir); err != nil {
			return fmt.Errorf("mount cgroup %s: %w", group.Controllers, err)
		}
	}
	return nil
}

func mountUnified(dir string) error {
	if err := unix.Mount("cgroup2", dir, "cgroup2", 0, ""); err != nil {
		return fmt.Errorf("mount cgroup2: %w", err)
	}
	// Only a group without processes can hand controllers down.
	leaf := filepath.Join(dir, "init.scope")
	if err := os.MkdirAll(leaf, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(leaf, "cgroup.procs"), []byte("0"), 0); err != nil {
		return err
	}
	return delegate(dir)
}

func (g Group) mountLegacy(dir string) error {
	name := strings.TrimPrefix(g.Controllers, "name=")
	if err := os.Mkdir(filepath.Join(dir, name), 0o755); err != nil {
		return err
	}
	if controllers := strings.Split(name, ","); len(controllers) > 1 {
		for _, controller := range controllers {
			if err := os.Symlink(name, filepath.Join(dir, controller)); err != nil {
				return err
			}
		}
	}
	kind, options := g.filesystem()
	return unix.Mount(kind, filepath.Join(dir, name), kind, 0, strings.Join(options, ","))
}
