package cgroups

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Usable says why pods could not be limited by a controller, and the cure.
func Usable(controller string) error {
	enabled := exists(Node.file(controller, "cgroup.procs"))
	if Unified() {
		listed, _ := os.ReadFile(Node.file("", "cgroup.controllers"))
		enabled = slices.Contains(strings.Fields(string(listed)), controller)
	}
	if mounted, _ := os.ReadDir(mountPoint); len(mounted) == 0 {
		return fmt.Errorf("no cgroups are mounted; run `mount -t cgroup2 cgroup2 %s`", mountPoint)
	}
	if !enabled {
		return fmt.Errorf("the cgroup controller %[1]s is off; put cgroup_enable=%[1]s in the kernel's command line, remove any cgroup_disable, and reboot", controller)
	}
	if errors.Is(unix.Access(Node.file(controller, ""), unix.W_OK), unix.EROFS) {
		return fmt.Errorf("the cgroups are read-only; run `mount -o remount,rw %s`", Node.file(controller, ""))
	}
	return nil
}
