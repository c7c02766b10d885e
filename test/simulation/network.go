package simulation

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/gateway/table"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/proto"
)

const (
	dialPatience = time.Second
	echoPatience = 3500 * time.Millisecond
	redialPause  = 100 * time.Millisecond
)

// wire is one direction between a node and the server. Like TCP, it keeps the
// order, and delivers late what was sent while it was cut.
type wire struct {
	*world
	cut     bool
	held    []event
	clearAt time.Time
}

func (l *wire) send(to *process, deliver func()) {
	if l.clearAt.Before(l.Now) {
		l.clearAt = l.Now
	}
	l.clearAt = l.clearAt.Add(l.between(100*time.Microsecond, 3*time.Millisecond))
	e := event{owner: to, life: to.life, do: deliver}
	l.after(nil, l.clearAt.Sub(l.Now), func() {
		if l.cut {
			l.held = append(l.held, e)
		} else {
			l.fire(e)
		}
	})
}

func (l *wire) heal() {
	held := l.held
	l.cut, l.held = false, nil
	for _, e := range held {
		l.fire(e)
	}
}

// link is one connection of an agent. Each end may think it open after the other has closed it.
type link struct {
	*node
	// The agent's end.
	established bool
	heardAt     time.Time
	// The server's end.
	feed     *table.Feed
	updates  uint64
	reported map[view.Key]bool
	ordersFeed
}

// current reports whether the agent still uses the link.
func (l *link) current() bool { return l.link == l }

// toServer delivers unless the server has let go of the link, in which case it says so.
func (l *link) toServer(deliver func()) {
	l.up.send(&l.server.process, func() {
		if l.server.links[l.name] == l {
			deliver()
		} else {
			l.reset()
		}
	})
}

func (l *link) toAgent(deliver func()) {
	l.down.send(&l.agent, func() {
		if l.current() {
			deliver()
		}
	})
}

func (l *link) reset() { l.toAgent(l.redial) }

func (n *node) redial() {
	n.hangUp()
	n.after(&n.agent, redialPause, n.dial)
}

func (n *node) hangUp() {
	if l := n.link; l != nil && l.established {
		l.toServer(func() { n.server.drop(n.name) })
	}
	n.link = nil
	n.holder.Disconnected()
}

func (n *node) dial() {
	l := &link{node: n, heardAt: n.Now, reported: map[view.Key]bool{}}
	n.link = l
	n.up.send(&n.server.process, func() { l.toAgent(l.greet) })
	l.watch(dialPatience)
}

// watch gives up on a server that does not answer.
func (l *link) watch(wait time.Duration) {
	l.after(&l.agent, wait, func() {
		left := l.heardAt.Add(echoPatience).Sub(l.Now)
		switch {
		case !l.current():
		case l.established && left > 0:
			l.watch(left)
		default:
			l.redial()
		}
	})
}

func (l *link) greet() {
	l.established = true
	standing := l.standingReports()
	l.up.send(&l.server.process, func() {
		l.server.accept(l)
		for _, report := range standing {
			l.server.takePodReport(l, report)
		}
		l.put(l.describe())
	})
	l.beat()
}

func (l *link) beat() {
	if !l.current() {
		return
	}
	l.toServer(func() {
		l.server.pulses.Heard(l.name)
		interval := l.server.pulses.Interval()
		l.toAgent(func() {
			l.heardAt = l.Now
			l.after(&l.agent, l.clock.real(interval), l.beat)
		})
	})
}

func (l *link) put(report view.Object) {
	l.reported[view.KeyOf(report)] = true
	l.View.Put(report)
}

// sendChanges reports whether the table had any.
func (l *link) sendChanges() bool {
	select {
	case <-l.feed.Ready():
	default:
		return false
	}
	changes := l.feed.Changes()
	if l.updates++; l.updates == 1 || len(changes.Entries) > 0 {
		update := &proto.Update{Sequence: l.updates, Entries: changes.Entries}
		l.toAgent(func() { l.takeUpdate(update) })
	}
	return true
}

func (n *node) report(report *reports.PodReport) {
	n.outbox[types.UID(report.Name)] = report
	if l := n.link; l != nil && l.established {
		l.toServer(func() { n.server.takePodReport(l, report) })
	}
}
