// Package agent wires the parts that make a machine a node. Stopping it leaves
// the containers, their network and their logs running.
package agent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/agent/checkup/probe"
	"coracle/agent/fence"
	"coracle/agent/images"
	"coracle/agent/ingress"
	"coracle/agent/link"
	"coracle/agent/network"
	"coracle/agent/nodestatus"
	"coracle/agent/notice"
	"coracle/agent/pods"
	"coracle/agent/runtime"
	"coracle/agent/scrapeport"
	"coracle/agent/sessions"
	"coracle/agent/teardown"
	"coracle/internal/datadir"
	"coracle/internal/readiness"
	"coracle/proto"
)

// Config holds the agent's flags and settings.
type Config struct {
	Name       string
	Registries images.Registries
	// Server is the gateway's host and port.
	Server, TokenFile string
	// DataDir outlives a reboot, and RunDir does not.
	DataDir, RunDir string
}

type agent struct {
	Config
	log     *slog.Logger
	link    *link.Link
	fence   *fence.Fence
	runtime *runtime.Runtime
	status  *nodestatus.Reporter

	draining  atomic.Bool // holds back assignments
	inherited atomic.Pointer[map[types.UID]assignment.Assignment]

	started chan struct{} // closed once the fields below are set
	network *network.Network
	ingress *ingress.Supervisor
	probe   probe.Node
	pods    *pods.Manager
	address netip.Addr
}

// Run runs the node until ctx ends or a part fails.
func Run(ctx context.Context, log *slog.Logger, config Config) error {
	if os.Geteuid() != 0 {
		return errors.New("running containers needs root; start it with sudo")
	}
	lock, err := lockFolder(config.DataDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := datadir.Mark(config.DataDir); err != nil {
		return err
	}
	a := &agent{Config: config, log: log, fence: fence.New(log), started: make(chan struct{})}
	a.link = link.New(link.Config{
		Node: config.Name, Server: config.Server, TokenFile: config.TokenFile, DataDir: config.DataDir,
		Fence: a.fence.Serve, Unhurried: a.fence.Idle, Handover: a.handover(),
	}, log)
	if a.runtime, err = runtime.Open(ctx, runtime.Config{DataDir: config.DataDir, RunDir: config.RunDir, Registries: config.Registries}, log); err != nil {
		return err
	}
	if err := teardown.RememberSwitches(config.RunDir); err != nil {
		return err
	}
	readiness.Waiting("waiting for a server")
	address, err := a.link.Address(ctx)
	if err != nil {
		return err
	}
	node, err := nodestatus.Describe(nodestatus.Facts{
		Name: config.Name, Address: address, DataDir: config.DataDir, VolumeRoot: a.volumeRoot(), RuntimeVersion: a.runtime.Version(),
	})
	if err != nil {
		return err
	}
	a.status = nodestatus.NewReporter(node, a.link.ReportNode)
	a.reportPressure()
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return a.runtime.Run(ctx) })
	parts.Go(func() error { return a.stayConnected(ctx) })
	parts.Go(func() error { return notice.Serve(ctx, a.RunDir, a.shutDown) })
	parts.Go(func() error {
		scrapeport.Run(ctx, log, config.Name, a.link.Relay)
		return nil
	})
	parts.Go(func() error { return a.start(ctx, parts, address, node.Status.Allocatable) })
	return parts.Wait()
}

// start adds to parts those that need the server's first table.
func (a *agent) start(ctx context.Context, parts *errgroup.Group, address netip.Addr, allocatable corev1.ResourceList) (err error) {
	select {
	case <-a.link.RoutesChanged:
	case <-ctx.Done():
		return nil
	}
	settings := a.link.Settings()
	a.network, err = network.New(network.Config{
		NodeName: a.Name, NodeIP: address, Settings: settings, RunDir: a.RunDir, OnBlocked: a.status.Blocked, OnAddress: a.link.ReportAddress,
	}, a.log)
	if err != nil {
		return err
	}
	plan := a.network.Plan()
	a.probe = probe.Node{Name: a.Name, Domain: settings.GetDomain(), DataDir: a.DataDir, Plan: plan, Network: a.network}
	a.ingress = ingress.New(ingress.Config{RunDir: a.RunDir, Plan: plan, Rows: a.link.IngressRows, Applied: a.link.ReportApplied, Report: a.status.Condition}, a.log)
	// The orders come first, or the new rules would lift the old ones' drops.
	if !a.fence.Start(ctx, a.network, a.link.PodsChanged.Raise) {
		return nil
	}
	if err := a.applyRoutes(settings); err != nil {
		return err
	}
	a.pods, err = pods.New(pods.Config{
		DataDir: a.DataDir, RunDir: a.RunDir, VolumeRoot: a.volumeRoot(),
		NodeIP: address, Domain: settings.GetDomain(), Allocatable: allocatable, Fence: a.fence,
	}, a.runtime, a.network, a.link, a.log)
	if err != nil {
		return err
	}
	a.runtime.Images.OnImport(a.pods.ImagesChanged)
	a.address = address
	a.assignInherited()
	close(a.started)
	parts.Go(func() error { return a.network.Run(ctx) })
	parts.Go(func() error { return a.ingress.Run(ctx) })
	parts.Go(func() error { return a.pods.Run(ctx) })
	parts.Go(func() error { return each(ctx, a.link.RoutesChanged, func() error { return a.applyRoutes(settings) }) })
	parts.Go(func() error { return each(ctx, a.link.PoliciesChanged, a.applyPolicies) })
	parts.Go(func() error { return each(ctx, a.link.PodsChanged, a.assignPods) })
	parts.Go(func() error { return each(ctx, a.link.ArchivesChanged, func() error { return a.importArchives(ctx) }) })
	parts.Go(func() error { return each(ctx, a.link.DiscardedChanged, a.removeVolumes) })
	parts.Go(func() error { return each(ctx, a.link.ClockJumped, a.renewTokens) })
	return a.reportUsage(ctx)
}

func (a *agent) serveSession(ctx context.Context, request *proto.SessionRequest, stream proto.Gateway_SessionClient) error {
	select {
	case <-a.started:
		if request.GetProbe() {
			return sessions.Converse(ctx, stream, a.probe.Serve)
		}
		return sessions.Serve(ctx, a.runtime, sessions.Dialers{Loopback: a.dialPod, Address: a.dialPodAddress}, request, stream)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c Config) volumeRoot() string { return filepath.Join(c.DataDir, "volumes") }

// lockFolder keeps a second agent from undoing this one's work.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(folder.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		folder.Close()
		return nil, fmt.Errorf("another agent is using %s (%w); stop it first", dir, err)
	}
	return folder, nil
}
