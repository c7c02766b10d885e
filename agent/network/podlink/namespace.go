package podlink

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

const threadNamespace = "/proc/thread-self/ns/net"

// inNamespace runs work on a thread that enter has moved to another network namespace.
func inNamespace(enter, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open(threadNamespace)
		if err == nil {
			defer home.Close()
			if err = enter(); err == nil {
				err = work()
			}
		}
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if home == nil || unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

func creating() error { return os.NewSyscallError("unshare", unix.Unshare(unix.CLONE_NEWNET)) }

func joining(path string) func() error {
	return func() error {
		namespace, err := os.Open(path)
		if err != nil {
			return err
		}
		defer namespace.Close()
		return os.NewSyscallError("setns", unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET))
	}
}

func pathOf(namespace *os.File) string { return fmt.Sprintf("/proc/self/fd/%d", namespace.Fd()) }

func pin(namespace *os.File, path string) error {
	if err := os.WriteFile(path, nil, 0o400); err != nil {
		return err
	}
	return os.NewSyscallError("mount", unix.Mount(pathOf(namespace), path, "", unix.MS_BIND, ""))
}

func isPinned(path string) bool {
	var stat unix.Statfs_t
	return unix.Statfs(path, &stat) == nil && stat.Type == unix.NSFS_MAGIC
}

// unpin also undoes the copies of the mount that pods with the host's root hold,
// since the kernel detaches those when their mount point is removed.
func unpin(path string) error {
	if isPinned(path) {
		if err := unix.Unmount(path, unix.MNT_DETACH); err != nil {
			return os.NewSyscallError("umount", err)
		}
	}
	return removeFile(path)
}
