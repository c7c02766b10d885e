package teardown

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"coracle/agent/resident"
)

// killHelpers kills our containerd, its shims, the log keeper and the Ingress proxy, and fails while it finds one.
func (n Node) killHelpers() error {
	var failure error
	for _, pid := range resident.FindAll(n.isHelper) {
		sockets := socketsOf(pid)
		_ = syscall.Kill(pid, syscall.SIGKILL) // it may have just ended
		for _, socket := range sockets {
			os.Remove(socket)
		}
		failure = errors.Join(failure, fmt.Errorf("process %d is still running", pid))
	}
	return failure
}

// isHelper tells ours from another containerd's by the folder that their arguments name.
func (n Node) isHelper(args []string) bool {
	state, proxy := filepath.Join(n.RunDir, "containerd")+"/", filepath.Join(n.RunDir, "ingress")+"/"
	return slices.Contains([]string{"containerd", "containerd-shim-runc-v2", "coracle-agent"}, filepath.Base(args[0])) &&
		slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, state) || strings.HasPrefix(arg, proxy) })
}

// socketsOf returns the paths that a process listens on. A shim's lies in a folder that every containerd shares.
func socketsOf(pid int) (paths []string) {
	const flags, inode, path, listening = 3, 6, 7, "00010000"
	process := "/proc/" + strconv.Itoa(pid)
	held := map[string]bool{}
	descriptors, _ := filepath.Glob(process + "/fd/*")
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor)
		held[target] = true
	}
	table, _ := os.ReadFile(process + "/net/unix")
	for line := range strings.Lines(string(table)) {
		if row := strings.Fields(line); len(row) == path+1 && row[flags] == listening && held["socket:["+row[inode]+"]"] && filepath.IsAbs(row[path]) {
			paths = append(paths, row[path])
		}
	}
	return paths
}
