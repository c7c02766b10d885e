// Package fence is a node's side of the fence. It carries out the server's
// orders and keeps asking for leases, as package holder decides. It kills
// nothing, and without a fenced pod it sends nothing and sets no timer.
package fence

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/fence/holder"
	"coracle/agent/network"
	"coracle/internal/wakeup"
)

// Fence is safe for concurrent use. Until Start has returned, only Serve may be called.
type Fence struct {
	log     *slog.Logger
	network *network.Network
	// started is closed once there is a network, and informed once there are orders too.
	started, informed chan struct{}
	inform            sync.Once
	reassign          func()
	attached          wakeup.Signal
	// attaching keeps orders from being confirmed while a pod that they would gate is getting its network.
	attaching sync.RWMutex

	mu sync.Mutex
	// current says that the orders are from the present connection.
	current bool
	// idle says that the last connection's orders gated no pod and dropped no address.
	idle    bool
	holder  *holder.Holder
	changed chan struct{} // closed and replaced by each change that may open a gate
}

// New returns a fence that does nothing before Start.
func New(log *slog.Logger) *Fence {
	return &Fence{log: log, started: make(chan struct{}), informed: make(chan struct{}), attached: wakeup.New(), changed: make(chan struct{})}
}

// Start returns once the network has had the server's first orders, or with false when ctx ends.
// Reassign, which must not block, is called when Assign will no longer refuse.
func (f *Fence) Start(ctx context.Context, net *network.Network, reassign func()) bool {
	f.network, f.reassign, f.holder = net, reassign, holder.New(net.Fencing(), rand.Uint32())
	close(f.started)
	select {
	case <-f.informed:
		return true
	case <-ctx.Done():
		return false
	}
}

// Idle reports whether the server's last orders asked nothing of the node.
func (f *Fence) Idle() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.idle
}

// ResumeIdle lets Start return with no orders. It is only for the successor of an agent that was Idle.
func (f *Fence) ResumeIdle() { f.inform.Do(func() { close(f.informed) }) }

// Assign sets all of the node's pods, and reports whether they may be acted on.
// They may not before the connection's first orders: a restored server can send
// a pod that only its orders show to need a gate.
func (f *Fence) Assign(all map[types.UID]assignment.Assignment) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.holder.Keep(func(pod string) bool { return all[types.UID(pod)].Pod != nil })
	return f.current
}

// Attach gives the pod its network, behind a shut gate if it is fenced.
func (f *Fence) Attach(pod *corev1.Pod, wanted network.Pod) (network.Attachment, error) {
	f.attaching.RLock()
	defer f.attaching.RUnlock()
	f.mu.Lock()
	wanted.Gated = f.holder.NeedsGate(pod)
	f.mu.Unlock()
	if wanted.Gated {
		defer f.attached.Raise()
	}
	return f.network.Attach(wanted)
}

// AwaitOpen returns once the attached pod's packets pass.
func (f *Fence) AwaitOpen(ctx context.Context, pod *corev1.Pod) error {
	for {
		f.mu.Lock()
		cutOff, changed := f.holder.CutOff(pod, time.Now()), f.changed
		f.mu.Unlock()
		if !cutOff {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// CutOff reports whether the pod's gate may be shut.
func (f *Fence) CutOff(pod *corev1.Pod) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.holder.CutOff(pod, time.Now())
}

func (f *Fence) change(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.changed)
	f.changed = make(chan struct{})
}
