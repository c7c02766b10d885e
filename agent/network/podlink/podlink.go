// Package podlink gives each pod a network namespace, an address and a routed
// link to its node. A pod is recorded before anything is made, and its namespace
// is pinned only once it is complete: the kernel itself removes all of an
// unpinned one, so a crash at any point leaks nothing.
package podlink

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/internal/wakeup"
)

// Pod is what a pod asks of the network.
type Pod struct {
	UID       string
	Namespace string
	HostPorts []balance.HostPort
	// Gated puts a shut gate in the pod before it has a link.
	Gated bool
}

// Attachment is a pod that has its network.
type Attachment struct {
	Pod
	IP netip.Addr
	// NetNS is the path that pins the pod's network namespace.
	NetNS string `json:"-"`
}

// Links holds a node's attachments. It is safe for concurrent use.
type Links struct {
	plan addressing.Plan
	dir  string
	// turns holds a channel for each pod that is being attached or detached.
	turns sync.Map
	// gates holds a *gate.Gate for each pod whose gate has been used.
	gates sync.Map
	// detached wakes Run.
	detached wakeup.Signal

	mu    sync.RWMutex
	byUID map[string]Attachment
	byIP  map[netip.Addr]string
	// free is a queue, so that an address rests as long as it can.
	free []netip.Addr
	// leftover holds the addresses of detached pods whose links may linger.
	leftover []netip.Addr
}

// Open adopts the complete attachments in a folder and clears away the others.
func Open(plan addressing.Plan, dir string) (*Links, error) {
	l := &Links{plan: plan, dir: dir, detached: wakeup.New(), byUID: map[string]Attachment{}, byIP: map[netip.Addr]string{}}
	if err := l.adopt(); err != nil {
		return nil, fmt.Errorf("adopt the pod networks in %s: %w", dir, err)
	}
	// The queue starts anywhere, or a node that reboots would hand new pods the
	// very addresses that the cluster still holds for the old ones.
	ips := plan.PodIPs()
	start := rand.N(len(ips))
	l.free = slices.DeleteFunc(slices.Concat(ips[start:], ips[:start]), func(ip netip.Addr) bool { return l.byIP[ip] != "" })
	return l, l.removeStrays()
}

// Guard has a say in each new attachment.
type Guard interface {
	// Claimed returns the addresses that must not be given out yet.
	Claimed() map[netip.Addr]bool
	// Admit is called before the pod has a link.
	Admit(Attachment) error
}

// Attach gives a pod its network, or returns the one that it has.
func (l *Links) Attach(pod Pod, mtu int, guard Guard) (Attachment, error) {
	if pod.UID == "" || strings.ContainsAny(pod.UID, "/.") {
		return Attachment{}, fmt.Errorf("%q is not a pod's UID", pod.UID)
	}
	defer l.takeTurn(pod.UID)()
	if a, ok := l.Get(pod.UID); ok {
		return a, nil
	}
	ip, err := l.allocate(guard.Claimed())
	if err != nil {
		return Attachment{}, err
	}
	a := Attachment{Pod: pod, IP: ip, NetNS: l.pinPath(pod.UID)}
	if err = l.record(a); err == nil {
		err = guard.Admit(a)
	}
	if err == nil {
		err = l.connect(a, mtu)
	}
	if err != nil {
		err = errors.Join(err, l.disconnect(a))
		l.release(a)
		return Attachment{}, err
	}
	l.remember(a)
	return a, nil
}

// Detach cuts a pod off at once, and leaves the slow part to the kernel.
func (l *Links) Detach(uid string) error {
	defer l.takeTurn(uid)()
	a, ok := l.Get(uid)
	if !ok {
		return nil
	}
	l.mu.Lock()
	delete(l.byIP, a.IP) // so the loss of its route is not taken for damage
	l.mu.Unlock()
	if err := l.disconnect(a); err != nil {
		l.remember(a)
		return err
	}
	l.release(a)
	return nil
}

// Get returns a pod's attachment.
func (l *Links) Get(uid string) (Attachment, bool) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	a, ok := l.byUID[uid]
	return a, ok
}

// All returns every attachment.
func (l *Links) All() []Attachment {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return slices.Collect(maps.Values(l.byUID))
}

// Connects says whether an attached pod has the named link.
func (l *Links) Connects(link string) bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	for ip := range l.byIP {
		if addressing.PodLink(ip) == link {
			return true
		}
	}
	return false
}

// NamespaceOf returns the namespace of the pod that has an address, or "".
func (l *Links) NamespaceOf(ip netip.Addr) string {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.byUID[l.byIP[ip]].Namespace
}

// Dial connects to a TCP port on a pod's own loopback.
func (l *Links) Dial(ctx context.Context, uid string, port uint16) (conn net.Conn, err error) {
	a, ok := l.Get(uid)
	if !ok {
		return nil, fmt.Errorf("pod %s has no network on this node", uid)
	}
	err = inNamespace(joining(a.NetNS), func() error {
		// With a literal address, the dialler makes its socket on this thread.
		var dialer net.Dialer
		var err4, err6 error
		if conn, err4 = dialer.DialContext(ctx, "tcp", fmt.Sprintf("127.0.0.1:%d", port)); err4 == nil {
			return nil
		}
		if conn, err6 = dialer.DialContext(ctx, "tcp", fmt.Sprintf("[::1]:%d", port)); err6 == nil {
			return nil
		}
		return err4
	})
	return conn, err
}

// takeTurn waits until no one else works on the pod, and returns what ends the turn.
func (l *Links) takeTurn(uid string) (done func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.turns.LoadOrStore(uid, mine)
		if !taken {
			return func() {
				l.turns.Delete(uid)
				close(mine)
			}
		}
		<-theirs.(chan struct{})
	}
}

func (l *Links) allocate(claimed map[netip.Addr]bool) (netip.Addr, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.IndexFunc(l.free, func(ip netip.Addr) bool { return !claimed[ip] })
	if i < 0 {
		return netip.Addr{}, fmt.Errorf("every address of the node's pod range %s is in use; run fewer pods on this node", l.plan.Pods)
	}
	ip := l.free[i]
	l.free = slices.Delete(l.free, i, i+1)
	return ip, nil
}

func (l *Links) remember(a Attachment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byUID[a.UID], l.byIP[a.IP] = a, a.UID
}

func (l *Links) release(a Attachment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byUID, a.UID)
	l.free, l.leftover = append(l.free, a.IP), append(l.leftover, a.IP)
	l.detached.Raise()
}

func (l *Links) pinPath(uid string) string { return filepath.Join(l.dir, uid+pinSuffix) }

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
