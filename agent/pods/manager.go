// Package pods runs the pods that are assigned to the node, each with a worker
// that carries out what package lifecycle plans.
//
// A pod's folder is made before anything else of it and removed last, and
// whatever the node has of a pod that is not assigned is removed, so that a
// crash at any point leaks nothing. Until the first assignment nothing is
// removed, and when the manager stops, the pods run on.
package pods

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/fence"
	"coracle/agent/network"
	"coracle/agent/runtime"
	"coracle/agent/volumes"
	"coracle/internal/keptfile"
	"coracle/internal/wakeup"
)

// Config describes the node.
type Config struct {
	// DataDir survives a reboot and RunDir does not. The manager uses pods in
	// the first, and volumes and boot-id in the second.
	DataDir, RunDir string
	// VolumeRoot holds the volumes of the default storage class.
	VolumeRoot string
	NodeIP     netip.Addr
	// Domain is like "cluster.local".
	Domain      string
	Allocatable corev1.ResourceList
	Fence       *fence.Fence
}

// node is what all workers share.
type node struct {
	Config
	runtime *runtime.Runtime
	network *network.Network
	cluster assignment.Cluster
	volumes *volumes.Store
	log     *slog.Logger
	boot    string
	// halting is set by Halt, and halts is raised when a worker may have obeyed.
	halting atomic.Bool
	halts   wakeup.Signal
	// renewals counts the calls of RenewTokens.
	renewals atomic.Int64
}

func (n *node) podsDir() string { return filepath.Join(n.DataDir, "pods") }

// Manager keeps the node's pods as they are assigned.
type Manager struct {
	node
	changed wakeup.Signal
	// found holds the pods of which something was on the node at the start, with their addresses.
	found map[types.UID]netip.Addr

	mu       sync.Mutex
	assigned map[types.UID]assignment.Assignment
	workers  map[types.UID]*worker
}

// New takes stock of the node. It becomes the one listener to the runtime's exits.
func New(config Config, rt *runtime.Runtime, net *network.Network, cluster assignment.Cluster, log *slog.Logger) (*Manager, error) {
	m := &Manager{
		node:    node{Config: config, runtime: rt, network: net, cluster: cluster, log: log, halts: wakeup.New()},
		changed: wakeup.New(),
		found:   map[types.UID]netip.Addr{},
		workers: map[types.UID]*worker{},
	}
	if err := m.takeStock(); err != nil {
		return nil, fmt.Errorf("prepare for pods: %w", err)
	}
	rt.OnExit(func(run runtime.Container) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if w := m.workers[run.PodUID]; w != nil {
			w.wake.Raise()
		}
	})
	return m, nil
}

func (m *Manager) takeStock() (err error) {
	if m.volumes, err = volumes.Open(m.RunDir, m.VolumeRoot); err != nil {
		return err
	}
	// The kernel's boot ID would miss a host that is a container.
	m.boot, err = keptfile.Load(filepath.Join(m.RunDir, "boot-id"),
		func() ([]byte, error) { return []byte(rand.Text()), nil },
		func(id []byte) (string, error) { return string(id), nil })
	if err != nil {
		return err
	}
	if err := os.MkdirAll(m.podsDir(), 0o700); err != nil {
		return err
	}
	folders, err := os.ReadDir(m.podsDir())
	for _, folder := range folders {
		m.found[types.UID(folder.Name())] = netip.Addr{}
	}
	for _, uid := range m.runtime.Pods() {
		m.found[uid] = netip.Addr{}
	}
	for _, attachment := range m.network.Attachments() {
		m.found[types.UID(attachment.UID)] = attachment.IP
	}
	return err
}

// Assign sets all of the node's pods, and does not block. The map must not be
// changed afterwards. A pod that is absent from it is stopped and removed.
func (m *Manager) Assign(all map[types.UID]assignment.Assignment) {
	if all == nil {
		all = map[types.UID]assignment.Assignment{}
	}
	m.mu.Lock()
	m.assigned = all
	m.mu.Unlock()
	m.changed.Raise()
}

// ImagesChanged has the pods that lack an image look again. It does not block.
func (m *Manager) ImagesChanged() {
	m.eachWorker(func(w *worker) { w.imported.Raise() })
}

// RenewTokens gives every pod new service account tokens, due or not. It does not block.
func (m *Manager) RenewTokens() {
	m.renewals.Add(1)
	m.eachWorker(func(w *worker) { w.wake.Raise() })
}

// Run works until the context ends.
func (m *Manager) Run(ctx context.Context) error {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-m.changed:
		}
		for _, w := range m.dispatch() {
			running.Go(func() {
				w.run(ctx)
				m.mu.Lock()
				delete(m.workers, w.uid)
				m.mu.Unlock()
				m.halts.Raise()
				m.changed.Raise() // the pod may have been assigned again meanwhile
			})
		}
	}
}

// dispatch tells each worker of its assignment, and returns the workers that are new.
func (m *Manager) dispatch() (hired []*worker) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for uid, w := range m.workers {
		w.assign(m.assigned[uid])
	}
	for _, given := range m.newcomers() {
		hired = append(hired, m.hire(given))
	}
	for uid := range m.found {
		w := m.hire(assignment.Assignment{Pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: uid}}})
		w.assign(assignment.Assignment{})
		hired = append(hired, w)
	}
	return hired
}

func (m *Manager) hire(given assignment.Assignment) *worker {
	uid := given.Pod.UID
	w := newWorker(&m.node, given, m.found[uid])
	if !m.knows(given.Pod) {
		w.rejection = admit(w.demand, m.tenants(), m.Allocatable)
		w.finished.Store(w.rejection != nil)
	}
	m.workers[uid] = w
	delete(m.found, uid)
	return w
}
