package usage

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/cgroups"
	"coracle/agent/network/addressing"
	"coracle/agent/runtime"
	"coracle/internal/version"
	"coracle/proto"
)

var started = time.Now()

// Snapshot reads every counter of the node, whose disk is that of dataDir. Nothing is kept between calls.
func Snapshot(running []runtime.Container, dataDir string) (*proto.Snapshot, error) {
	var system unix.Sysinfo_t
	node, nodeErr := cgroups.Node.Snapshot()
	disk, diskErr := filesystem(dataDir)
	agent, agentErr := ownProcess()
	if err := errors.Join(nodeErr, diskErr, agentErr, unix.Sysinfo(&system)); err != nil {
		return nil, fmt.Errorf("measure the node: %w", err)
	}
	// The main thread may be visiting a pod's namespace, and so may this one once it is let go.
	goruntime.LockOSThread()
	own := interfaces("thread-self")
	goruntime.UnlockOSThread()
	return &proto.Snapshot{
		Node: node, Interfaces: own, Disk: disk, Agent: agent, Pods: pods(running), BootUnix: time.Now().Unix() - system.Uptime,
	}, nil
}

// pods leaves out what cannot be measured, which has just ended.
func pods(running []runtime.Container) (all []*proto.PodSnapshot) {
	byUID := map[types.UID]*proto.PodSnapshot{}
	for _, container := range running {
		counters, err := container.Cgroup().Snapshot()
		if err != nil {
			continue
		}
		pod := byUID[container.PodUID]
		if pod == nil {
			pod = &proto.PodSnapshot{Namespace: container.PodNamespace, Name: container.PodName, Uid: string(container.PodUID)}
			if pod.Counters, err = cgroups.Pod(container.PodUID).Snapshot(); err != nil {
				continue
			}
			byUID[container.PodUID], all = pod, append(all, pod)
		}
		if process := container.Cgroup().Process(); pod.Interfaces == nil && process != "" {
			pod.Interfaces = interfaces(process)
		}
		pod.Containers = append(pod.Containers, &proto.ContainerSnapshot{
			Name: container.Name, Id: container.ID, Image: container.ImageName, StartedUnixNanos: container.StartedAt.UnixNano(), Counters: counters,
		})
	}
	return all
}

// interfaces lists those in a process's network namespace, but for loopback and the node's ends of pods' links.
func interfaces(process string) (found []*proto.Interface) {
	text, _ := os.ReadFile("/proc/" + process + "/net/dev")
	for line := range strings.Lines(string(text)) {
		name, numbers, _ := strings.Cut(strings.TrimSpace(line), ":")
		var in, out proto.Traffic
		var other uint64
		_, err := fmt.Sscan(numbers, &in.Bytes, &in.Packets, &in.Errors, &in.Dropped, &other, &other, &other, &other,
			&out.Bytes, &out.Packets, &out.Errors, &out.Dropped)
		if err == nil && name != "lo" && !strings.HasPrefix(name, addressing.PodLinkPrefix) {
			found = append(found, &proto.Interface{Name: strings.ToValidUTF8(name, "?"), Received: &in, Sent: &out})
		}
	}
	return found
}

func filesystem(dir string) (*proto.Filesystem, error) {
	var disk unix.Statfs_t
	var folder unix.Stat_t
	err := errors.Join(unix.Statfs(dir, &disk), unix.Stat(dir, &folder))
	block := uint64(disk.Bsize)
	return &proto.Filesystem{
		Device:   cgroups.DeviceName(fmt.Sprintf("%d:%d", unix.Major(folder.Dev), unix.Minor(folder.Dev))),
		Capacity: disk.Blocks * block, Used: (disk.Blocks - disk.Bfree) * block, Available: disk.Bavail * block, Inodes: disk.Files, FreeInodes: disk.Ffree,
	}, err
}

func ownProcess() (*proto.AgentSnapshot, error) {
	var used unix.Rusage
	var size, resident int64
	pages, readErr := os.ReadFile("/proc/self/statm")
	_, scanErr := fmt.Sscan(string(pages), &size, &resident)
	files, listErr := os.ReadDir("/proc/self/fd")
	err := errors.Join(readErr, scanErr, listErr, unix.Getrusage(unix.RUSAGE_SELF, &used))
	return &proto.AgentSnapshot{
		Version: version.Coracle, StartedUnix: started.Unix(), CpuNanos: used.Utime.Nano() + used.Stime.Nano(),
		ResidentBytes: resident * int64(os.Getpagesize()), OpenFiles: int64(len(files)), Goroutines: int64(goruntime.NumGoroutine()),
	}, err
}
