// Package runtime tests the agent's runtime on a real containerd, inside a
// throwaway host with no network.
package runtime

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"coracle/agent/runtime"
	"coracle/lab/cgroups"
)

const (
	stageVariable = "RUNTIME_TEST_STAGE"
	// The variable that names both the host's cgroup and its disk.
	diskVariable = "RUNTIME_TEST_DISK"
)

func TestMain(m *testing.M) {
	runtime.RunHelper()
	var err error
	switch os.Getenv(stageVariable) {
	case "":
		err = runInHost()
	case "boot":
		err = boot()
	case "churn":
		err = churn()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runInHost() error {
	if output, err := exec.Command("make", "-s", "-C", "../..", ".tools/programs").CombinedOutput(); err != nil {
		return fmt.Errorf("find busybox: %w\n%s", err, output)
	}
	// Not in /tmp, which may not be able to hold an overlay's layers.
	disk, err := os.MkdirTemp("/var/tmp", "coracle-runtime-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(disk)
	groups, err := cgroups.Choose(filepath.Base(disk))
	if err != nil {
		return err
	}
	host := exec.Command(os.Args[0], os.Args[1:]...)
	host.Env, host.Stdout, host.Stderr = append(os.Environ(), stageVariable+"=boot", diskVariable+"="+disk), os.Stdout, os.Stderr
	host.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC, Unshareflags: unix.CLONE_NEWNS, Pdeathsig: unix.SIGKILL,
	}
	return errors.Join(host.Run(), cgroups.Remove(groups))
}

// boot runs the tests below a shell, which as PID 1 reaps orphans.
func boot() error {
	goruntime.LockOSThread()
	groups, err := cgroups.Choose(filepath.Base(os.Getenv(diskVariable)))
	if err != nil {
		return err
	}
	if err := cgroups.Join(groups, 0); err != nil {
		return err
	}
	if err := unix.Mount("sysfs", "/sys", "sysfs", 0, ""); err != nil {
		return err
	}
	if err := cgroups.Enter(groups, "/sys/fs/cgroup"); err != nil {
		return err
	}
	// This shows AppArmor, where the kernel has it.
	_ = unix.Mount("securityfs", "/sys/kernel/security", "securityfs", 0, "")
	os.Setenv(stageVariable, "test")
	const script = `mount -t proc proc /proc && mount -t tmpfs run /run && mount --make-rshared / && ip link set lo up && "$@"; exit $?`
	return syscall.Exec("/bin/sh", append([]string{"sh", "-c", script, "sh"}, os.Args...), os.Environ())
}
