package simulation

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/fence/holder"
	"coracle/controlplane/reports"
	"coracle/proto"
)

// node is a machine with its agent.
type node struct {
	*world
	name, address  string
	number         int
	machine, agent process
	clock          skewedClock
	up, down       *wire

	// What the machine has. Folders maps a volume's name to whether it holds data.
	sandboxes map[types.UID]*sandbox
	folders   map[string]bool
	services  map[string]*proto.Service
	dropped   []string

	// What the agent remembers.
	link   *link
	holder *holder.Holder
	// ordered says that this run of the agent has had orders.
	ordered bool
	nextAsk *timer
	rows    map[string]any
	workers map[types.UID]*worker
	outbox  map[types.UID]*reports.PodReport
}

// skewedClock is up to an hour off, and gains or loses up to 1%.
type skewedClock struct {
	origin time.Time
	offset time.Duration
	rate   float64
}

func (c skewedClock) read(now time.Time) time.Time {
	return c.origin.Add(c.offset + time.Duration(float64(now.Sub(c.origin))*c.rate))
}

// real returns how long the clock takes to advance that far.
func (c skewedClock) real(duration time.Duration) time.Duration {
	return time.Duration(float64(duration)/c.rate) + time.Microsecond
}

func (n *node) localTime() time.Time { return n.clock.read(n.Now) }

func newNode(w *world, number int) *node {
	host := &freezer{}
	return &node{
		world: w, name: nodeName(number), number: number, address: fmt.Sprint("192.0.2.", number),
		machine: process{freezer: host}, agent: process{freezer: host}, up: &wire{world: w}, down: &wire{world: w},
		clock:     skewedClock{w.Now, w.between(-time.Hour, time.Hour), pick(w, 0.99, 1, 1.01)},
		sandboxes: map[types.UID]*sandbox{}, folders: map[string]bool{},
	}
}

func nodeName(number int) string { return fmt.Sprint("node", number) }

func (n *node) powerOn() {
	n.machine.begin()
	n.startAgent()
}

func (n *node) powerOff() {
	n.machine.end()
	n.agent.end()
	n.thaw(n.machine.freezer)
	n.link, n.services, n.dropped = nil, nil, nil
	for _, box := range n.sandboxes {
		box.exit(255, n.localTime())
		box.detach()
	}
}

func (n *node) startAgent() {
	n.agent.begin()
	n.rows, n.workers, n.outbox = nil, map[types.UID]*worker{}, map[types.UID]*reports.PodReport{}
	n.holder, n.ordered = holder.New(kernel{n}, n.Random.Uint32()), false
	n.nextAsk = &timer{world: n.world, owner: &n.agent, do: n.ask}
	n.dial()
}

func (n *node) killAgent() {
	n.hangUp()
	n.agent.end()
}

// reachable reports whether nothing is wrong with the node.
func (n *node) reachable() bool { return n.agent.up && !n.agent.frozen && !n.up.cut && !n.down.cut }

func sorted[K ~string, V any](all map[K]V) []V {
	values := make([]V, 0, len(all))
	for _, key := range slices.Sorted(maps.Keys(all)) {
		values = append(values, all[key])
	}
	return values
}

func (n *node) standingReports() []*reports.PodReport { return sorted(n.outbox) }

func (n *node) takeUpdate(update *proto.Update) {
	if update.GetSequence() == 1 {
		n.rows = map[string]any{}
	}
	for _, entry := range update.GetEntries() {
		if n.rows[entry.GetKey()] = n.decode(entry); entry.GetValue() == nil {
			delete(n.rows, entry.GetKey())
		}
	}
	assigned, volumes := map[types.UID]*corev1.Pod{}, map[string]*corev1.PersistentVolume{}
	n.services = map[string]*proto.Service{}
	for _, row := range sorted(n.rows) {
		switch row := row.(type) {
		case *corev1.Pod:
			assigned[row.UID] = row
		case *corev1.PersistentVolume:
			if row.Spec.ClaimRef != nil {
				volumes[row.Spec.ClaimRef.Name] = row
			}
		case *proto.Entry:
			n.takeShared(row)
		}
	}
	maps.DeleteFunc(n.outbox, func(uid types.UID, _ *reports.PodReport) bool { return assigned[uid] == nil })
	n.holder.Keep(func(pod string) bool { return assigned[types.UID(pod)] != nil })
	n.dispatch(assigned, volumes)
}

func (n *node) decode(entry *proto.Entry) any {
	var object interface{ Unmarshal([]byte) error }
	var data []byte
	switch value := entry.GetValue().(type) {
	case *proto.Entry_Pod:
		object, data = &corev1.Pod{}, value.Pod
	case *proto.Entry_Volume:
		object, data = &corev1.PersistentVolume{}, value.Volume
	default:
		return entry
	}
	if err := object.Unmarshal(data); err != nil {
		n.Fatalf("%s cannot read %s: %v", n.name, entry.GetKey(), err)
	}
	return object
}

func (n *node) takeShared(entry *proto.Entry) {
	if service := entry.GetService(); service != nil {
		n.services[service.GetName()] = service
	}
	if volume := entry.GetDiscardedVolume(); volume != "" {
		n.witnessRemoval(n, volume)
		delete(n.folders, volume)
		n.link.toServer(func() { n.server.releaseVolume(n.name, volume) })
	}
}

// dispatch gives each pod a worker, also one that is on the machine but no longer assigned.
func (n *node) dispatch(assigned map[types.UID]*corev1.Pod, volumes map[string]*corev1.PersistentVolume) {
	for _, pod := range sorted(assigned) {
		if n.sandboxes[pod.UID] == nil && n.workers[pod.UID] == nil {
			n.sandboxes[pod.UID] = &sandbox{pod: pod}
		}
	}
	for _, box := range sorted(n.sandboxes) {
		if uid := box.pod.UID; n.workers[uid] == nil {
			n.workers[uid] = newWorker(n, box, assigned[uid])
		}
	}
	for _, w := range sorted(n.workers) {
		w.assign(assigned[w.box.pod.UID], volumes)
	}
}

// freeAddress reuses addresses at once, which is when a mix-up is likeliest.
func (n *node) freeAddress() string {
	for host := 2; ; host++ {
		ip := fmt.Sprintf("10.244.%d.%d", n.number, host)
		if !slices.ContainsFunc(sorted(n.sandboxes), func(box *sandbox) bool { return box.ip == ip }) {
			return ip
		}
	}
}
