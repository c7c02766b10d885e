package checkup

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"coracle/internal/preflight"
)

const patience = 20 * time.Second

func programs(ctx context.Context, ociRuntime string) (faults findings) {
	missing := func(detail, packages string) {
		faults = append(faults, preflight.Fault(preflight.Fatal, "programs", detail, "install it, such as by `apt-get install "+packages+"`")...)
	}
	containerd, err := versionOf(ctx, "containerd")
	if err != nil {
		missing("containerd does not run: "+err.Error(), "containerd")
	} else if olderThan(containerd, 1, 6) {
		faults = preflight.Fault(preflight.Fatal, "programs", "containerd "+containerd+" is too old", "install containerd 1.6 or later")
	} else if _, err := exec.LookPath("containerd-shim-runc-v2"); err != nil {
		missing("containerd-shim-runc-v2 is not in the PATH", "--reinstall containerd")
	}
	candidates := []string{"crun", "runc"}
	if ociRuntime != "" {
		candidates = []string{ociRuntime}
	}
	for _, candidate := range candidates {
		if version, err := versionOf(ctx, candidate); err == nil {
			return faults.Or(preflight.Pass("programs", "containerd %s, %s %s", containerd, candidate, version))
		}
	}
	missing("no OCI runtime runs: tried "+strings.Join(candidates, " and "), filepath.Base(candidates[0]))
	return faults
}

func versionOf(ctx context.Context, program string) (string, error) {
	text, err := output(ctx, program, "--version")
	return regexp.MustCompile(`\d+\.\d+(\.\d+)?`).FindString(text), err
}

func output(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	text, err := exec.CommandContext(ctx, program, args...).Output()
	return string(text), err
}

func disk(dataDir string, node bool) findings {
	const mib, least = 1 << 20, 256
	var stat unix.Statfs_t
	dir := dataDir
	for unix.Statfs(dir, &stat) != nil && dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
	}
	elsewhere := "mount a writable ext4 or xfs disk at " + dataDir
	free := stat.Bavail * uint64(stat.Bsize) / mib
	switch {
	case stat.Flags&unix.ST_RDONLY != 0:
		return preflight.Fault(preflight.Fatal, "disk", dir+" is read-only", elsewhere)
	case node && (stat.Type == unix.OVERLAYFS_SUPER_MAGIC || stat.Type == unix.NFS_SUPER_MAGIC):
		return preflight.Fault(preflight.Failed, "disk", dir+" is on overlayfs or NFS, which cannot hold containers' files", elsewhere)
	case free < least:
		return preflight.Fault(preflight.Failed, "disk", fmt.Sprintf("%s has only %d MiB free", dir, free), "free some space, or "+elsewhere)
	}
	return preflight.Pass("disk", "%s has %d MiB free", dir, free)
}
