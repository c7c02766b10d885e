package nodestatus

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// The limits are absolute, so that a large disk that is nine tenths full still takes pods.
const (
	leastMemory = 32 << 20
	leastDisk   = 64 << 20
	leastPIDs   = 100
)

// headroom is what the machine has left: bytes, and process IDs.
type headroom struct {
	memory, disk, pids int64
}

// Pressure measures whether the machine is about to run out of something, which keeps new pods off it.
func (r *Reporter) Pressure(dataDir string) error {
	left, err := measure(dataDir)
	if err != nil {
		return fmt.Errorf("measure what the node has left: %w", err)
	}
	for _, condition := range left.conditions() {
		r.set(condition)
	}
	return nil
}

func measure(dataDir string) (left headroom, err error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dataDir, &disk); err != nil {
		return left, err
	}
	var system unix.Sysinfo_t
	if err := unix.Sysinfo(&system); err != nil {
		return left, err
	}
	var kibibytes int64
	_, available, _ := strings.Cut(fact("/proc/meminfo"), "MemAvailable:")
	if _, err := fmt.Sscan(available, &kibibytes); err != nil {
		return left, fmt.Errorf("read MemAvailable: %w", err)
	}
	maxPID, err := strconv.ParseInt(fact("/proc/sys/kernel/pid_max"), 10, 64)
	return headroom{kibibytes << 10, int64(disk.Bavail) * disk.Bsize, maxPID - int64(system.Procs)}, err
}

func (h headroom) conditions() []corev1.NodeCondition {
	condition := func(kind corev1.NodeConditionType, short bool, what, reasonIfShort, reasonIfNot string) corev1.NodeCondition {
		if short {
			return corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue, Reason: reasonIfShort, Message: "the node is short of " + what + ", and takes no new pods"}
		}
		return corev1.NodeCondition{Type: kind, Status: corev1.ConditionFalse, Reason: reasonIfNot, Message: "the node has enough " + what}
	}
	return []corev1.NodeCondition{
		condition(corev1.NodeMemoryPressure, h.memory < leastMemory, "memory", "KubeletHasInsufficientMemory", "KubeletHasSufficientMemory"),
		condition(corev1.NodeDiskPressure, h.disk < leastDisk, "disk space", "KubeletHasDiskPressure", "KubeletHasNoDiskPressure"),
		condition(corev1.NodePIDPressure, h.pids < leastPIDs, "process IDs", "KubeletHasInsufficientPID", "KubeletHasSufficientPID"),
	}
}
