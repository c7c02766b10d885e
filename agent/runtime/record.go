package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/apimachinery/pkg/types"
)

const recordVersion = 1

// record is what is stored of a run.
type record struct {
	Version int
	Container
	StopSignal            syscall.Signal
	TTY, Stdin, StdinOnce bool

	// uncertain says that the task may still wait to be started.
	uncertain bool
}

func (r *Runtime) recordFile(id string) string { return filepath.Join(r.dataDir(id), "record.json") }

// saveStart does not wait for the disk, since a power cut also ends the run.
func (r *Runtime) saveStart(record *record) error {
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return os.WriteFile(r.recordFile(record.ID), encoded, 0o600)
}

// saveExit does, so that finished work is not done again.
func (r *Runtime) saveExit(record *record) error {
	encoded, err := json.Marshal(record)
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(r.recordFile(record.ID), encoded, 0o600)
}

// adopt tracks every recorded run, and sweeps away the rest.
func (r *Runtime) adopt(ctx context.Context) error {
	ids, err := r.knownIDs(ctx)
	if err != nil {
		return err
	}
	for id := range ids {
		if pod, isInit := strings.CutPrefix(id, initPrefix); id == anchorID || isInit && exists(r.sandboxDir(types.UID(pod))) {
			continue
		}
		found := record{uncertain: true}
		encoded, err := os.ReadFile(r.recordFile(id))
		switch {
		case err != nil && !os.IsNotExist(err):
			return err
		case json.Unmarshal(encoded, &found) != nil:
			r.background(func() { r.sweep(id) })
			continue
		case found.Version != recordVersion:
			return fmt.Errorf("%s has format %d, and this agent knows %d; run a newer agent", r.recordFile(id), found.Version, recordVersion)
		case found.Exit == nil && !exists(r.runDir(id)):
			found.Exit = lostExit("the node restarted")
		case found.Exit != nil && !ids[id]:
			r.trackFinished(found)
			continue
		}
		r.track(found)
	}
	r.collectLogs(ctx)
	r.killStrayCommands()
	return nil
}

// knownIDs maps the ID of every container of which anything exists to whether
// there is more of it than a record and a log.
func (r *Runtime) knownIDs(ctx context.Context) (map[string]bool, error) {
	ids := map[string]bool{}
	for _, dir := range []string{r.dataDir(""), r.runDir("")} {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			ids[entry.Name()] = dir == r.runDir("") || exists(r.scratchDir(entry.Name()))
		}
	}
	stored, err := r.client.ContainerService().List(ctx)
	for _, container := range stored {
		ids[container.ID] = true
	}
	return ids, err
}

// sweep removes a container that never ran.
func (r *Runtime) sweep(id string) {
	if r.dismantleSurely(id) == nil {
		os.RemoveAll(r.dataDir(id))
	}
}

// dropLeases frees what an earlier agent held for a pull or a look at an image when it died.
func (r *Runtime) dropLeases(ctx context.Context) error {
	stale, err := r.client.LeasesService().List(ctx)
	for _, lease := range stale {
		err = errors.Join(err, r.client.LeasesService().Delete(ctx, lease))
	}
	return err
}
