// Package teardown removes from a running machine all that an agent has put there: processes,
// cgroups, mounts, links, routes, rules and switches. It needs neither containerd nor a server,
// finds things by our names and marks, and is safe to repeat. It deletes no data.
package teardown

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"coracle/agent/cgroups"
	"coracle/internal/retry"
)

// patience is how long killed processes get to go.
const patience = 30 * time.Second

// Node says where an agent keeps its things.
type Node struct {
	DataDir, RunDir, VolumeRoot string
}

// CheckRunDir refuses a folder that holds things but no agent's record, such as /run, since Remove would clear it.
func CheckRunDir(dir string) error {
	if _, err := os.Stat(switchRecord(dir)); err == nil {
		return nil
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s is not an agent's run folder; give the --run-dir that the agent had", dir)
	}
	return nil
}

// Remove goes on past a step that fails, and returns every failure.
func (n Node) Remove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// The helpers go first, so that nothing starts a container behind our back.
	err := retry.Until(ctx, slog.New(slog.DiscardHandler), "stop the containers", func() error {
		return errors.Join(n.killHelpers(), cgroups.Pods.Remove())
	})
	// Network file systems go while there is a network.
	err = errors.Join(err, n.unmount(), removeNetwork(), restoreSwitches(n.RunDir))
	if err != nil {
		return err
	}
	if err := os.RemoveAll(n.RunDir); err != nil {
		return fmt.Errorf("clear %s: %w", n.RunDir, err)
	}
	return nil
}
