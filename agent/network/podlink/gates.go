package podlink

import (
	"os"
	"time"

	"coracle/agent/network/gate"
)

// Gates says, for each attached pod, whether it has a gate.
func (l *Links) Gates() map[string]bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	gates := make(map[string]bool, len(l.byUID))
	for uid, a := range l.byUID {
		gates[uid] = a.Gated
	}
	return gates
}

// InstallGate puts an attached pod behind a gate that is open for that long.
func (l *Links) InstallGate(uid string, openFor time.Duration) error {
	return l.withGate(uid, true, func(g *gate.Gate) error { return g.Install(openFor) })
}

// RemoveGate lets the pod's packets pass freely.
func (l *Links) RemoveGate(uid string) error { return l.withGate(uid, false, (*gate.Gate).Remove) }

// StartTimeout starts a ticket's timeout in the pod's gate.
func (l *Links) StartTimeout(uid string, ticket uint32, lease time.Duration) error {
	return l.withGate(uid, true, func(g *gate.Gate) error { return g.Start(ticket, lease) })
}

// PointGate opens the pod's gate for what is left of the ticket's timeout.
func (l *Links) PointGate(uid string, ticket uint32) error {
	return l.withGate(uid, true, func(g *gate.Gate) error { return g.Point(ticket) })
}

// ShutGate stops the pod's packets at once.
func (l *Links) ShutGate(uid string) error { return l.withGate(uid, true, (*gate.Gate).Shut) }

// withGate makes a change to an attached pod's gate, after which the pod is gated or not.
func (l *Links) withGate(uid string, gated bool, change func(*gate.Gate) error) error {
	defer l.takeTurn(uid)()
	a, attached := l.Get(uid)
	if !attached {
		return nil
	}
	g, _ := l.gates.LoadOrStore(uid, gate.In(a.NetNS))
	if err := change(g.(*gate.Gate)); err != nil {
		return err
	}
	a.Gated = gated
	l.remember(a)
	return nil
}

// closeGate comes before unpinning, since an open socket would keep the namespace.
func (l *Links) closeGate(uid string) {
	if g, open := l.gates.LoadAndDelete(uid); open {
		g.(*gate.Gate).Close()
	}
}

func installShutGate(namespace *os.File) error {
	g := gate.In(pathOf(namespace))
	defer g.Close()
	return g.Install(0)
}

func hasGate(namespace string) (bool, error) {
	g := gate.In(namespace)
	defer g.Close()
	return g.Installed()
}
