// Package cgroups reads and tidies the cgroups of pods, on cgroup v1 and v2.
// The OCI runtime creates them. Pods are siblings below /coracle, so they
// share contended CPU in proportion to their requests.
package cgroups

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"k8s.io/apimachinery/pkg/types"
)

var mountPoint = "/sys/fs/cgroup"

// Group is a cgroup's path within the agent's cgroup namespace.
type Group string

const (
	// Node holds everything on the node.
	Node Group = "/"
	// Pods holds all that the agent starts.
	Pods Group = "/coracle"
)

// Pod is the parent of a pod's containers.
func Pod(uid types.UID) Group { return Pods.Child("pod" + string(uid)) }

// Child names a cgroup below g.
func (g Group) Child(name string) Group { return Group(filepath.Join(string(g), name)) }

// Unified says whether the host uses cgroup v2.
var Unified = sync.OnceValue(func() bool { return exists(mountPoint + "/cgroup.controllers") })

// LimitsSwap says whether the kernel can limit a cgroup's swap.
func LimitsSwap() bool {
	if !Unified() {
		return exists(Node.file("memory", "memory.memsw.limit_in_bytes"))
	}
	// The true root has no such file, so look at its children.
	found, _ := filepath.Glob(mountPoint + "/*/memory.swap.max")
	return len(found) > 0
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func (g Group) file(controller, name string) string {
	if Unified() {
		controller = ""
	}
	return filepath.Join(mountPoint, controller, string(g), name)
}

// Limit sets the CPU shares, CPU quota and memory limit of a group that exists.
// A quota is for the default period of 100 ms.
func (g Group) Limit(resources *specs.LinuxResources) error {
	var failure error
	set := func(controller, v1, v2 string, value int64) {
		name := v1
		if Unified() {
			name = v2
		}
		failure = errors.Join(failure, os.WriteFile(g.file(controller, name), strconv.AppendInt(nil, value, 10), 0))
	}
	shares := int64(*resources.CPU.Shares)
	if Unified() {
		shares = weight(shares)
	}
	set("cpu", "cpu.shares", "cpu.weight", shares)
	if quota := resources.CPU.Quota; quota != nil {
		set("cpu", "cpu.cfs_quota_us", "cpu.max", *quota)
	}
	if resources.Memory != nil {
		set("memory", "memory.limit_in_bytes", "memory.max", *resources.Memory.Limit)
	}
	return failure
}

// weight is in proportion to shares: one core, 1024 shares, is the default weight of 100.
func weight(shares int64) int64 {
	return min(max(int64(math.Round(float64(shares)*100/1024)), 1), 10000)
}

// Remove deletes a group and those below it. It kills any process that is left
// in them, and then fails, since a process takes a moment to go.
func (g Group) Remove() error {
	if Unified() {
		return removeTree(g.file("", ""))
	}
	hierarchies, err := os.ReadDir(mountPoint)
	for _, hierarchy := range hierarchies {
		if hierarchy.IsDir() {
			err = errors.Join(err, removeTree(g.file(hierarchy.Name(), "")))
		}
	}
	return err
}

func removeTree(dir string) error {
	if err := syscall.Rmdir(dir); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			_ = removeTree(filepath.Join(dir, entry.Name())) // if it fails, so does its parent
		}
	}
	processes, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for process := range strings.FieldsSeq(string(processes)) {
		if pid, _ := strconv.Atoi(process); pid > 0 {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	if err := syscall.Rmdir(dir); err != nil {
		return &fs.PathError{Op: "remove cgroup", Path: dir, Err: err}
	}
	return nil
}
