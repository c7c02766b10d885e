// Package ingress runs a node's Ingress proxy for as long as there is an Ingress
// to serve, and keeps it informed. It passes on the node's confirmation of an
// update only once the proxy has drained the endpoints that the update removed.
package ingress

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/network/addressing"
	"coracle/internal/wakeup"
	"coracle/proto"
)

const retryDelay = time.Second

var errEnded = errors.New("its process ended")

// Config ties the proxy to the rest of the agent.
type Config struct {
	RunDir string
	Plan   addressing.Plan
	// Rows returns the Ingresses and the Services that they use, by key, and the silent nodes.
	Rows func() (rows map[string]*proto.Entry, silent []string)
	// Applied confirms an update of the node's table.
	Applied func(sequence uint64)
	// Report sets a condition of the node. One with no status is to be removed.
	Report func(corev1.NodeCondition)
}

// Supervisor is safe for concurrent use.
type Supervisor struct {
	config   Config
	log      *slog.Logger
	wake     wakeup.Signal
	sequence atomic.Uint64
	pods     atomic.Pointer[map[types.UID]assignment.Assignment]

	// The rest is Run's.
	process     *process
	ports       ports
	idle        bool // no proxy runs, and the node has said so
	rows        map[string]*proto.Entry
	last        *proto.ProxyUpdate // without its entries
	drained     uint64
	failed      time.Time
	unconfirmed []awaited
}

// awaited is a sequence of the table, and the proxy's update that covers it.
type awaited struct{ sequence, number uint64 }

// New starts nothing.
func New(config Config, log *slog.Logger) *Supervisor {
	return &Supervisor{
		config: config, log: log, wake: wakeup.New(),
		process: newProcess(filepath.Join(config.RunDir, "ingress")), ports: ports{node: config.Plan.Node, report: config.Report},
	}
}

// Routed says that the table has changed. A sequence other than zero is confirmed in due course.
func (s *Supervisor) Routed(sequence uint64) {
	if sequence != 0 {
		s.sequence.Store(sequence)
	}
	s.wake.Raise()
}

// Assign tells of the node's pods, which may ask for the proxy's ports.
func (s *Supervisor) Assign(all map[types.UID]assignment.Assignment) {
	s.pods.Store(&all)
	s.wake.Raise()
}

// Run leaves the proxy serving when ctx ends.
func (s *Supervisor) Run(ctx context.Context) error {
	defer s.process.leave()
	var retry <-chan time.Time
	for {
		var err error
		select {
		case <-ctx.Done():
			return nil
		case <-s.wake:
			err = s.inform(ctx, false)
		case <-retry:
			retry, err = nil, s.inform(ctx, true)
		case state, connected := <-s.process.states:
			if err = errEnded; connected {
				s.drained, err = state.GetDrained(), nil
				s.ports.tell(state.GetFailures())
			}
		}
		if err != nil && ctx.Err() == nil {
			s.replace(err)
		}
		s.confirm()
		// The kernel announces no port's release.
		if retry == nil && (err != nil || s.ports.blocked()) {
			retry = time.After(retryDelay)
		}
	}
}

// replace starts another proxy at once, but after a second failure in a row only at the next retry.
func (s *Supervisor) replace(cause error) {
	s.log.Warn("the Ingress proxy is down; starting it again", "cause", cause)
	s.process.end()
	if time.Since(s.failed) > retryDelay {
		s.wake.Raise()
	} else {
		s.ports.fail(cause)
	}
	s.failed = time.Now()
}

// inform starts or ends the proxy, and sends it what has changed.
func (s *Supervisor) inform(ctx context.Context, evenIfSame bool) error {
	// The sequence comes first, so that the rows are at least as new.
	sequence := s.sequence.Swap(0)
	rows, silent := s.config.Rows()
	defer func() {
		if sequence != 0 {
			s.unconfirmed = append(s.unconfirmed, awaited{sequence, s.last.GetNumber()})
		}
	}()
	if len(rows) == 0 {
		if !s.idle {
			s.process.end()
			s.ports.withdraw()
			s.idle, s.rows, s.last = true, nil, nil
		}
		return nil
	}
	if s.idle = false; s.process.conn == nil {
		s.rows, s.last, s.drained = nil, nil, 0
		if err := s.process.start(ctx); err != nil {
			return err
		}
	}
	if pods := s.pods.Swap(nil); pods != nil {
		s.ports.yieldTo(*pods)
	}
	nameserver := netip.AddrPortFrom(s.config.Plan.DNS(), addressing.DNSPort)
	update := &proto.ProxyUpdate{Number: s.last.GetNumber(), Ports: s.ports.wanted(), SilentNodes: silent, Nameserver: nameserver.String()}
	entries := differences(s.rows, rows)
	if len(entries) == 0 && !evenIfSame && protobuf.Equal(update, s.last) {
		return nil
	}
	update.Number, update.Entries = update.Number+1, entries
	err := s.process.send(update)
	update.Entries, s.rows, s.last = nil, rows, update
	return err
}

// differences compares by identity, since the table replaces a row that changes.
func differences(sent, current map[string]*proto.Entry) (entries []*proto.Entry) {
	for key := range sent {
		if current[key] == nil {
			entries = append(entries, &proto.Entry{Key: key})
		}
	}
	for key, row := range current {
		if sent[key] != row {
			entries = append(entries, row)
		}
	}
	return entries
}

// confirm passes on the sequences that the proxy has drained. With no proxy, that is all of them.
func (s *Supervisor) confirm() {
	s.unconfirmed = slices.DeleteFunc(s.unconfirmed, func(a awaited) bool {
		done := s.process.conn == nil || a.number <= s.drained
		if done {
			s.config.Applied(a.sequence)
		}
		return done
	})
}
