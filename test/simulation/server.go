package simulation

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"coracle/controlplane/controllers"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/gateway/pulses"
	"coracle/controlplane/gateway/table"
	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
	"coracle/internal/localvolume"
)

const lostAfter = 3 * time.Second

// server is the active server. A takeover by another is, to the cluster, its restart.
type server struct {
	*world
	process
	term   ledger.Term
	pulses *pulses.Pulses
	shared *table.Shared
	links  map[string]*link
	// noSoonerThan is when it can be back from a loss of power.
	noSoonerThan time.Time
}

func (s *server) start() {
	if s.term = ledger.NewTerm(s.Now, lostAfter, ""); s.SabotageTerm != nil {
		s.SabotageTerm(&s.term)
	}
	all := controllers.All(controllers.Config{Fence: s.term})
	for i := 0; s.Sabotage != nil && i < len(all); i++ {
		all[i] = s.Sabotage(all[i])
	}
	s.Restart(all...)
	s.begin()
	s.freezer, s.links = &freezer{}, map[string]*link{}
	s.shared = table.Share(s.View, func(uint64, []types.UID, []types.UID) {})
	s.pulses = pulses.New(s.View, serverClock{s}, lostAfter, s.drop)
	for _, node := range plantest.All[*corev1.Node](s.Cluster) {
		s.pulses.Follow(node.Name, true)
	}
}

func (s *server) running() bool { return s.up && !s.frozen }

// step does one small thing, and reports whether there was any to do.
func (s *server) step() bool {
	if !s.running() {
		return false
	}
	s.shared.Publish()
	for _, n := range s.nodes {
		if l := s.links[n.name]; l != nil && (l.sendChanges() || l.sendOrders()) {
			return true
		}
	}
	return s.Step()
}

func (s *server) accept(l *link) {
	s.drop(l.name)
	s.pulses.Heard(l.name)
	s.CatchUp() // as registering a node does
	s.links[l.name], l.feed = l, s.shared.Follow(l.name)
	l.followOrders()
}

// drop ends a node's link, and withdraws what it reported.
func (s *server) drop(node string) {
	if l := s.links[node]; l != nil {
		delete(s.links, node)
		l.feed.Close()
		l.ordersTracker.Close()
		for key := range l.reported {
			s.View.Remove(key)
		}
		l.reset()
	}
}

func (s *server) takePodReport(l *link, report *reports.PodReport) {
	if pod := s.pods[types.UID(report.Name)]; pod != nil && pod.Spec.NodeName == l.name {
		l.put(report)
	}
}

func (s *server) releaseVolume(node, name string) {
	if volume := plantest.Get[*corev1.PersistentVolume](s.Cluster, name); volume != nil && table.Discarded(volume, node) {
		volume = volume.DeepCopy()
		volume.Finalizers = slices.DeleteFunc(volume.Finalizers, func(finalizer string) bool { return finalizer == localvolume.Finalizer })
		s.Write(plan.Write{Verb: plan.Update, Object: volume})
	}
}

func (n *node) describe() *reports.NodeReport {
	return &reports.NodeReport{ObjectMeta: metav1.ObjectMeta{Name: n.name}, Status: corev1.NodeStatus{
		Capacity:   nodeRoom,
		Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: n.address}},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
}

// serverClock's timers die and freeze with the server.
type serverClock struct{ server *server }

func (c serverClock) Now() time.Time { return c.server.Now }

func (c serverClock) AfterFunc(delay time.Duration, do func()) clock.Timer {
	t := &timer{world: c.server.world, owner: &c.server.process, do: do}
	t.Reset(delay)
	return t
}

type timer struct {
	world   *world
	owner   *process
	do      func()
	setting int
}

func (t *timer) C() <-chan time.Time { return nil }

func (t *timer) Stop() bool {
	t.setting++
	return true
}

func (t *timer) Reset(delay time.Duration) bool {
	t.setting++
	setting := t.setting
	t.world.after(t.owner, delay, func() {
		if t.setting == setting {
			t.do()
		}
	})
	return true
}
