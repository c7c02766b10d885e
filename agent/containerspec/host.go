package containerspec

import (
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/containerd/v2/pkg/apparmor"
	"github.com/containerd/containerd/v2/pkg/cap"
	"golang.org/x/sys/unix"

	"coracle/agent/cgroups"
)

// Host is what the machine can give a container.
type Host struct {
	Capabilities []string
	OpenFiles    uint64
	MemoryBytes  int64
	// LowestOOMScore is above -1000 when the agent may not lower scores.
	LowestOOMScore       int
	CgroupV2, LimitsSwap bool
	AppArmor             bool
	// SeccompDir holds the profiles of type Localhost.
	SeccompDir string
}

// InspectHost describes this machine.
func InspectHost(seccompDir string) (*Host, error) {
	var files unix.Rlimit
	var system unix.Sysinfo_t
	capabilities, err := cap.Current()
	if err := errors.Join(err, unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Sysinfo(&system)); err != nil {
		return nil, err
	}
	host := &Host{
		Capabilities: capabilities,
		// Some programs walk every possible descriptor, so a billion is too many.
		OpenFiles:      min(files.Max, 1<<20),
		MemoryBytes:    int64(system.Totalram) * int64(system.Unit),
		LowestOOMScore: -1000,
		CgroupV2:       cgroups.Unified(),
		LimitsSwap:     cgroups.LimitsSwap(),
		AppArmor:       apparmor.HostSupports(),
		SeccompDir:     seccompDir,
	}
	if !slices.Contains(capabilities, "CAP_SYS_RESOURCE") {
		own, err := os.ReadFile("/proc/self/oom_score_adj")
		if err != nil {
			return nil, err
		}
		host.LowestOOMScore, _ = strconv.Atoi(strings.TrimSpace(string(own)))
	}
	return host, nil
}
