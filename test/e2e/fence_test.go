package e2e

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var fenceSeed = flag.Uint64("fence-seed", 1, "picks the witness test's nodes and moments")

// witness is outside the cluster, and hears from every copy of every pod that has a network.
type witness struct {
	mu     sync.Mutex
	latest map[string]testimony // by the pod's name
	// replaced holds the copies after which another has written, and haunted the pods of which such a copy wrote again.
	replaced, haunted map[string]bool
}

type testimony struct {
	process, node string
	at            time.Time
}

func (w *witness) listen(packets net.PacketConn) {
	for buffer := make([]byte, 256); ; {
		n, _, err := packets.ReadFrom(buffer)
		if err != nil {
			return
		}
		var pod string
		now := testimony{at: time.Now()}
		_, _ = fmt.Sscan(string(buffer[:n]), &pod, &now.process, &now.node)
		w.mu.Lock()
		if w.replaced[now.process] {
			w.haunted[pod] = true
		}
		if last, known := w.latest[pod]; known && last.process != now.process {
			w.replaced[last.process] = true
		}
		w.latest[pod] = now
		w.mu.Unlock()
	}
}

// trial is a lab with a fenced StatefulSet that writes to a witness.
type trial struct {
	*testing.T
	*witness
	machine *machine
	random  *rand.Rand
}

var fencedPods = []string{"fenced-0", "fenced-1", "fenced-2"}

// A fault strikes the node of a pod, and is healed before it returns.
var faults = []struct {
	name   string
	strike func(t trial, pod, node string)
}{
	{"partition", func(t trial, _, node string) { t.outlast(node, "lab cut "+node, "lab heal") }},
	{"pause", func(t trial, _, node string) { t.outlast(node, "lab pause "+node, "lab resume") }},
	{"agent killed", func(t trial, _, node string) {
		t.onHost(node, "touch /run/lab/hold; kill -9 $(cat /run/lab/pid)")
		t.awaitWriters(node)
		t.onHost(node, "rm /run/lab/hold")
	}},
	{"partition and forced deletion", func(t trial, pod, node string) {
		t.do("coracle lab cut " + node)
		t.do("kubectl delete --force --ignore-not-found pod " + pod)
		t.awaitWriters(node)
		t.do("coracle lab heal")
	}},
	{"partition and server crash", func(t trial, _, node string) {
		t.do("coracle lab cut " + node)
		t.anyMoment()
		t.onHost("server1", "kill -9 $(cat /run/lab/pid)")
		t.awaitWriters(node)
		t.do("coracle lab heal")
	}},
	{"partition and restore from before it", func(t trial, pod, node string) {
		backup := filepath.Join(t.TempDir(), "backup")
		t.do("coracle backup", backup)
		t.do("coracle lab cut " + node)
		t.awaitWriters(node)
		forgotten := t.lastOf(pod).process
		t.do("coracle restore", backup)
		t.await("the pod is replaced once more", func() bool { return t.lastOf(pod).process != forgotten })
		t.awaitWriters(node)
		t.do("coracle lab heal")
	}},
	{"agent frozen for any time", func(t trial, _, node string) {
		t.onHost(node, "kill -STOP $(cat /run/lab/pid)")
		t.anyMoment()
		t.onHost(node, "kill -CONT $(cat /run/lab/pid)")
	}},
	{"partition for any time, and agent crash", func(t trial, _, node string) {
		t.do("coracle lab cut " + node)
		t.anyMoment()
		t.onHost(node, "kill -9 $(cat /run/lab/pid)")
		t.do("coracle lab heal")
	}},
}

// TestTwoCopiesOfAFencedPodNeverInterleave strikes once with each fault, or under -long a hundred times.
func TestTwoCopiesOfAFencedPodNeverInterleave(test *testing.T) {
	test.Parallel()
	t := newTrial(test)
	rounds := len(faults)
	if *long {
		rounds = 100
	}
	t.showThatTheWitnessCanTell()
	for round := range rounds {
		fault, pod := faults[round%len(faults)], fencedPods[t.random.IntN(len(fencedPods))]
		node, began := t.lastOf(pod).node, time.Now()
		fault.strike(t, pod, node)
		t.awaitHealth()
		t.Logf("%3d. %s: %s, %.1f s", round+1, node, fault.name, time.Since(began).Seconds())
		if haunted := t.hauntedPods(); len(haunted) > 1 {
			t.Fatalf("of %q, a copy wrote after its replacement had", haunted)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.Logf("%d copies were replaced", len(t.replaced))
}

// showThatTheWitnessCanTell has a pod without the fence do what the others must not.
func (t trial) showThatTheWitnessCanTell() {
	t.await("the unfenced pod writes", func() bool { return t.lastOf("loose-0").node != "" })
	node := t.lastOf("loose-0").node
	t.do("coracle lab cut " + node)
	t.do("kubectl cordon " + node)
	t.do("kubectl delete --force pod loose-0")
	t.await("its copies interleave", func() bool { return slices.Contains(t.hauntedPods(), "loose-0") })
	t.do("kubectl delete --wait=false statefulset loose")
	t.do("kubectl uncordon " + node)
	t.do("coracle lab heal")
	t.awaitHealth()
}

func newTrial(test *testing.T) trial {
	dependOnSources()
	m, err := newPrivateMachine()
	check(test, err)
	test.Cleanup(func() {
		if test.Failed() {
			test.Log(m.diagnose("default"))
		}
		check(test, m.close())
	})
	check(test, m.labUp("--node-lost-after", "1s"))
	packets, err := net.ListenPacket("udp", "10.77.0.1:7000")
	check(test, err)
	test.Cleanup(func() { packets.Close() })
	t := trial{test, &witness{latest: map[string]testimony{}, replaced: map[string]bool{}, haunted: map[string]bool{}}, m, rand.New(rand.NewPCG(*fenceSeed, 0))}
	go t.listen(packets)
	t.do("kubectl apply -f testdata/witnessed.yaml")
	t.awaitWriters("")
	return t
}

func (t trial) do(command string, more ...string) {
	t.Helper()
	words := append(strings.Fields(command), more...)
	_, err := t.machine.run(words[0], words[1:]...)
	check(t.T, err)
}

func (t trial) onHost(host, script string) { t.do("coracle lab shell "+host+" -- sh -c", script) }

// outlast holds a fault until the node's pods write from elsewhere.
func (t trial) outlast(node, cause, cure string) {
	t.do("coracle " + cause)
	t.awaitWriters(node)
	t.do("coracle " + cure)
}

// anyMoment lands before the revocation, between it and the lease's end, or just after.
func (t trial) anyMoment() { time.Sleep(time.Duration(t.random.IntN(2400)) * time.Millisecond) }

// awaitWriters returns once each fenced pod has written anew, from another node than this one.
func (t trial) awaitWriters(node string) {
	t.Helper()
	since := time.Now()
	t.await("each fenced pod writes from a healthy node", func() bool {
		return !slices.ContainsFunc(fencedPods, func(pod string) bool { last := t.lastOf(pod); return last.at.Before(since) || last.node == node })
	})
}

func (t trial) awaitHealth() {
	t.Helper()
	t.await("every node is Ready", func() bool {
		nodes, _ := t.machine.run("kubectl", "get", "nodes", "--request-timeout=5s")
		return strings.Count(nodes, " Ready ") == 3
	})
	t.awaitWriters("")
}

func (t trial) await(what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never true: %s", what)
		}
	}
}

func (w *witness) lastOf(pod string) testimony {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.latest[pod]
}

func (w *witness) hauntedPods() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Sorted(maps.Keys(w.haunted))
}
