// Package runtime runs containers on the agent's own containerd. It decides
// nothing about pods. Every call is safe to repeat, and calls for different
// pods may run at once. Containers outlive the agent, and Open adopts them.
//
// A run's folder is made before anything else of it, and its record is written
// just before its process starts. So whatever has no record never ran, and can
// be swept away.
package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"strings"
	"sync"

	"github.com/containerd/containerd/api/services/tasks/v1"
	containerd "github.com/containerd/containerd/v2/client"
	"github.com/moby/locker"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/containerspec"
	"coracle/agent/images"
	"coracle/agent/logs"
	"coracle/agent/resident"
)

// Runtime is the node's containers and images.
type Runtime struct {
	Images *images.Store

	config             Config
	log                *slog.Logger
	host               *containerspec.Host
	containerd, keeper *resident.Process
	client             *containerd.Client
	tasks              tasks.TasksClient
	version            string
	shim               shim

	// life ends with Run, and workers are the goroutines that last until then.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	// podLocks orders the changes to each pod.
	podLocks locker.Locker
	// starting bounds the starts in progress: more would only slow each other down.
	starting chan struct{}

	mu     sync.Mutex
	runs   map[string]*run
	onExit func(Container)
}

// Open starts or adopts containerd, and the containers that exist. Call Run next.
func Open(ctx context.Context, config Config, log *slog.Logger) (*Runtime, error) {
	r := &Runtime{
		config: config, log: log, starting: make(chan struct{}, 2*goruntime.NumCPU()),
		runs: map[string]*run{}, onExit: func(Container) {},
	}
	r.life, r.end = context.WithCancel(context.WithoutCancel(ctx))
	if err := r.prepare(); err != nil {
		return nil, err
	}
	if err := r.connect(ctx); err != nil {
		r.close()
		return nil, err
	}
	return r, nil
}

func (r *Runtime) prepare() (err error) {
	if err := r.config.Registries.Validate(); err != nil {
		return err
	}
	for _, dir := range []string{r.dataDir(""), r.runDir(""), r.sandboxDir(""), r.containerdRoot(), r.containerdState()} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	if r.host, err = containerspec.InspectHost(filepath.Join(r.config.DataDir, "seccomp")); err != nil {
		return err
	}
	if r.keeper, err = r.describeKeeper(); err != nil {
		return err
	}
	return r.describeContainerd()
}

func (r *Runtime) connect(ctx context.Context) error {
	r.unblockShim()
	keeperStarted := make(chan error)
	go func() { keeperStarted <- r.keeper.Start(ctx) }()
	if err := errors.Join(r.containerd.Start(ctx), <-keeperStarted); err != nil {
		return err
	}
	version, err := r.client.Version(ctx)
	if err != nil {
		return err
	}
	r.version = "containerd://" + strings.TrimPrefix(version.Version, "v")
	if _, err := r.holdShim(ctx); err != nil {
		return err
	}
	if err := errors.Join(r.dropLeases(ctx), r.adopt(ctx)); err != nil {
		return fmt.Errorf("adopt containers: %w", err)
	}
	return nil
}

// Run supervises containerd and the log keeper, and frees disk space. It leaves
// them and the containers running.
func (r *Runtime) Run(ctx context.Context) error {
	defer r.close()
	var parts sync.WaitGroup
	parts.Go(func() { r.containerd.Supervise(ctx, r.log, r.shim.doubt) })
	parts.Go(func() { r.keeper.Supervise(ctx, r.log, func() { r.collectLogs(ctx) }) })
	r.watchDisk(ctx)
	parts.Wait()
	return nil
}

func (r *Runtime) close() {
	r.mu.Lock()
	r.end()
	r.mu.Unlock()
	r.workers.Wait()
	r.containerd.Release()
	r.keeper.Release()
	r.client.Close()
}

// Version is for a node's containerRuntimeVersion.
func (r *Runtime) Version() string { return r.version }

// OnExit sets the function that hears of each exit, once Containers shows it.
// It must not block. Earlier exits are seen only through Containers.
func (r *Runtime) OnExit(notify func(Container)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onExit = notify
}

// Pods lists the pods of which anything exists.
func (r *Runtime) Pods() []types.UID {
	pods := map[types.UID]bool{}
	sandboxes, _ := os.ReadDir(r.sandboxDir(""))
	for _, sandbox := range sandboxes {
		pods[types.UID(sandbox.Name())] = true
	}
	for _, container := range r.list(func(*run) bool { return true }) {
		pods[container.PodUID] = true
	}
	return slices.Sorted(maps.Keys(pods))
}

// Containers lists a pod's runs, live and ended, by name and then attempt. It does no I/O.
func (r *Runtime) Containers(pod types.UID) []Container {
	return r.list(func(run *run) bool { return run.PodUID == pod })
}

// Running lists the live runs of all pods.
func (r *Runtime) Running() []Container {
	return r.list(func(run *run) bool { return run.Exit == nil })
}

func (r *Runtime) list(wanted func(*run) bool) []Container {
	var found []Container
	r.mu.Lock()
	for _, run := range r.runs {
		if wanted(run) {
			found = append(found, run.Container)
		}
	}
	r.mu.Unlock()
	slices.SortFunc(found, func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Attempt, b.Attempt))
	})
	return found
}

func (r *Runtime) find(id string) *run {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.runs[id]
}

func (r *Runtime) lockPod(pod types.UID) (unlock func()) {
	r.podLocks.Lock(string(pod))
	return func() { _ = r.podLocks.Unlock(string(pod)) }
}

// dataDir holds a run's record, log and writable layer.
func (r *Runtime) dataDir(id string) string { return filepath.Join(r.config.DataDir, "containers", id) }

// runDir holds a live run's FIFOs and mounted root.
func (r *Runtime) runDir(id string) string { return filepath.Join(r.config.RunDir, "containers", id) }

func (r *Runtime) logOf(id string) logs.Log {
	return logs.Log{Keeper: r.keeperSocket(), Dir: r.dataDir(id)}
}
