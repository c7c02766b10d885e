// Package clustercheck serves `coracle check` for a cluster. It introduces the nodes'
// probes to each other, compares clocks, and gathers what they find. It stores nothing.
package clustercheck

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/gateway"
	"coracle/controlplane/view"
	"coracle/internal/preflight"
)

// How long a node may take to set up its probe, and to try all the others.
const (
	setUpTimeout = 30 * time.Second
	trialTimeout = 3 * time.Minute
)

const nodeCure = "start the machine and its agent (`systemctl start coracle-agent`), or remove the node with `kubectl delete node`"

// turn lets one check run at a time, since a node has one probe.
var turn sync.Mutex

// Serve answers with the findings.
func Serve(agents *gateway.Gateway, w http.ResponseWriter, r *http.Request) {
	turn.Lock()
	defer turn.Unlock()
	ctx, end := context.WithCancel(r.Context())
	defer end()
	var sessions []*session
	agents.View.Read(func(r *view.Reader) {
		for _, node := range view.All[*corev1.Node](r) {
			sessions = append(sessions, &session{node: node.Name, ready: podstate.NodeReady(node)})
		}
	})
	each(sessions, func(s *session) { s.open(ctx, agents) })
	var probes []preflight.Probe
	for _, s := range sessions {
		if s.faults == nil {
			probes = append(probes, s.probe)
		}
	}
	each(sessions, func(s *session) { s.try(probes) })
	// The probes go only now, and before the user hears that the check is over.
	each(sessions, (*session).close)
	var faults preflight.Findings
	for _, s := range sessions {
		for _, fault := range s.faults {
			fault.Node = s.node
			faults = append(faults, fault)
		}
	}
	responsewriters.WriteRawJSON(http.StatusOK, summarize(faults, len(probes)), w)
}

func each(sessions []*session, step func(*session)) {
	var all sync.WaitGroup
	for _, s := range sessions {
		all.Go(func() { step(s) })
	}
	all.Wait()
}

// summarize adds a line for each kind of check that ran, and that no node failed.
func summarize(faults preflight.Findings, nodes int) (all preflight.Findings) {
	if nodes == 0 {
		return faults.Or(preflight.Fault(preflight.Failed, "nodes", "the cluster has no nodes", "add one with `coracle join`"))
	}
	failed := func(checks ...string) bool {
		return slices.ContainsFunc(faults, func(f preflight.Finding) bool { return slices.Contains(checks, f.Check) })
	}
	pairs := fmt.Sprintf("between all %d pairs of nodes", nodes*(nodes-1)/2)
	if nodes < 3 {
		pairs = []string{1: "on the one node", 2: "between the two nodes"}[nodes]
	}
	for _, line := range []struct {
		checks []string // its own, and those whose failure stops it
		detail string
	}{
		{[]string{"nodes"}, fmt.Sprintf("%d Ready", nodes)},
		{[]string{"machines", "kernel", "cgroups", "programs", "ranges", "disk", "firewall", "ports"}, "kernel, cgroups, programs, ranges, disk, firewall and ports"},
		{[]string{"clock"}, fmt.Sprintf("within %s of the server's", preflight.MaxSkew)},
		{[]string{"pods"}, "TCP and UDP pass " + pairs},
		{[]string{"MTU", "pods"}, "full-sized packets pass " + pairs},
		{[]string{"Services", "MTU", "pods"}, "they lead to pods " + pairs + ", and to the API"},
		{[]string{"DNS", "Services", "MTU", "pods"}, "every node answers every node's pods"},
	} {
		if !failed(line.checks...) {
			all = append(all, preflight.Pass(line.checks[0], "%s", line.detail)...)
		}
	}
	return append(all, faults...)
}
