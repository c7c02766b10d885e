package runtime

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"coracle/agent/logs"
	"coracle/agent/resident"
)

// The first arguments that make the agent's binary a helper.
const (
	keepLogsCommand = "keep-logs"
	reapCommand     = "reap-orphans"
)

// RunHelper must come first in main, and in the TestMain of a test that calls
// Open. It never returns in a helper process that the runtime started.
func RunHelper() {
	switch args := os.Args[1:]; {
	case len(args) == 2 && args[0] == keepLogsCommand:
		fmt.Fprintln(os.Stderr, keepLogs(args[1]))
		os.Exit(1)
	case len(args) == 1 && args[0] == reapCommand:
		// The kernel reaps the children of a process that ignores SIGCHLD.
		signal.Ignore()
		for {
			_ = syscall.Pause()
		}
	}
}

func keepLogs(socket string) error {
	os.Remove(socket)
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	return logs.Keep(listener)
}

func (r *Runtime) keeperSocket() string { return filepath.Join(r.containerdState(), "keeper.sock") }

func (r *Runtime) describeKeeper() (*resident.Process, error) {
	self, err := os.Executable()
	return &resident.Process{
		Program: self, Args: []string{"coracle-agent", keepLogsCommand, r.keeperSocket()}, Env: []string{"GOMAXPROCS=1"},
		Output: filepath.Join(r.containerdState(), "keeper.log"),
		Ready:  func(ctx context.Context) error { return logs.AwaitKeeper(ctx, r.keeperSocket()) },
	}, err
}

// collectLogs tells the keeper, which may be new, of every live run.
func (r *Runtime) collectLogs(ctx context.Context) {
	for _, container := range r.Running() {
		if err := r.logOf(container.ID).Collect(ctx, r.runDir(container.ID)); err != nil {
			r.log.Warn("cannot collect a log", "pod", container.PodName, "container", container.Name, "error", err)
		}
	}
}
