package clustercheck

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"coracle/controlplane/gateway"
	"coracle/internal/preflight"
	"coracle/proto"
)

var errSlow = errors.New("its agent did not answer in time")

// session is the conversation with one node.
type session struct {
	node   string
	ready  bool
	probe  preflight.Probe
	faults preflight.Findings

	to      *io.PipeWriter
	from    *io.PipeReader
	decoder *json.Decoder
}

func (s *session) open(ctx context.Context, agents *gateway.Gateway) {
	if !s.ready {
		s.faults = preflight.Fault(preflight.Failed, "nodes", "it is not Ready", nodeCure)
		return
	}
	stdin, to := io.Pipe()
	from, stdout := io.Pipe()
	s.to, s.from, s.decoder = to, from, json.NewDecoder(from)
	go func() {
		request := &proto.SessionRequest{Action: &proto.SessionRequest_Probe{Probe: true}}
		_, err := agents.RunSession(ctx, s.node, request, gateway.Streams{Stdin: stdin, Stdout: stdout})
		stdin.CloseWithError(err)
		stdout.CloseWithError(err)
	}()
	s.within(setUpTimeout, func() error { return s.decoder.Decode(&s.probe) })
	s.probe.Node = s.node
}

func (s *session) try(probes []preflight.Probe) {
	if s.faults != nil {
		return
	}
	s.within(trialTimeout, func() error {
		var clock preflight.Clock
		sent := time.Now()
		if err := cmp.Or(json.NewEncoder(s.to).Encode(probes), s.decoder.Decode(&clock)); err != nil {
			return err
		}
		skew := preflight.SkewFault(preflight.Skew(clock.Now, sent, time.Now()))
		err := s.decoder.Decode(&s.faults)
		s.faults = append(s.faults, skew...)
		return err
	})
}

// close returns once the node has removed its probe.
func (s *session) close() {
	if s.to == nil {
		return
	}
	s.to.Close()
	s.within(setUpTimeout, func() error {
		_, err := io.Copy(io.Discard, s.from)
		return err
	})
}

// within makes a fault of a step that fails or hangs, and ends the conversation.
func (s *session) within(limit time.Duration, step func() error) {
	to, from := s.to, s.from
	hangUp := func() {
		to.Close()
		from.Close()
	}
	timer := time.AfterFunc(limit, hangUp)
	err := step()
	if !timer.Stop() {
		err = errSlow
	}
	if err != nil {
		hangUp()
		s.to = nil
		s.faults = append(s.faults, preflight.Fault(preflight.Failed, "nodes", "it could not be checked: "+err.Error(), "read its agent's log, with `journalctl -u coracle-agent`")...)
	}
}
