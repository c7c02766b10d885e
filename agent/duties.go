package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"syscall"
	"time"

	protobuf "google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/importer"
	"coracle/agent/network"
	"coracle/agent/probes"
	"coracle/agent/usage"
	"coracle/agent/volumes"
	"coracle/internal/listeners"
	"coracle/internal/readiness"
	"coracle/proto"
)

const usageWindow = 5 * time.Second

// each does a duty on every value from the channel. A duty's error stops the
// agent, so one that can go on logs its failure instead.
func each[T any](ctx context.Context, due <-chan T, duty func() error) error {
	for {
		select {
		case <-due:
			if err := duty(); err != nil {
				return err
			}
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *agent) applyRoutes(builtFor *proto.Settings) error {
	if now := a.link.Settings(); !protobuf.Equal(now, builtFor) {
		return fmt.Errorf("the server changed the address ranges of node %q to %v; start the agent again to take them", a.Name, now)
	}
	routes, sequence := a.link.TakeRoutes()
	if err := a.network.Apply(network.Update(routes)); err != nil {
		a.log.Warn("routes not applied yet", "cause", err)
		sequence = 0
	}
	a.ingress.Routed(sequence)
	return nil
}

func (a *agent) applyPolicies() error {
	if err := a.network.ApplyPolicies(a.link.TakePolicies); err != nil {
		a.log.Warn("network policies not applied yet", "cause", err)
	}
	return nil
}

func (a *agent) assignPods() error {
	all := a.link.Assignments()
	// Taken after the pods, the policies are never older than any of them.
	if err := a.applyPolicies(); err != nil {
		return err
	}
	if a.fence.Assign(all) && !a.draining.Load() {
		a.ingress.Assign(all)
		a.pods.Assign(all)
	}
	return nil
}

func (a *agent) renewTokens() error {
	a.log.Info("renewing the pods' tokens: the server's clock has jumped, or this machine has slept")
	a.pods.RenewTokens()
	return nil
}

// importArchives also makes the node Ready, so that a new node gets no pod before it has the images.
func (a *agent) importArchives(ctx context.Context) error {
	archives := importer.Importer{
		Dir: filepath.Join(a.DataDir, "imported"), Fetch: a.link.FetchArchive, Load: a.runtime.Images.Import, Report: a.link.ReportImport,
	}
	if err := archives.Import(ctx, a.link.Archives()); err != nil {
		a.log.Warn("images not imported", "cause", err)
	}
	a.status.Ready()
	readiness.Ready()
	return nil
}

func (a *agent) removeVolumes() error {
	for _, name := range a.link.DiscardedVolumes() {
		if err := volumes.RemoveLocal(a.volumeRoot(), name); err != nil {
			a.log.Warn("volume not removed", "volume", name, "cause", err)
		} else {
			a.link.ReportVolumeRemoved(name)
		}
	}
	return nil
}

func (a *agent) reportUsage(ctx context.Context) error {
	meter := usage.NewMeter(a.runtime)
	return each(ctx, time.Tick(usageWindow), func() error {
		if used, err := meter.Sample(); err != nil {
			a.log.Warn("usage not measured", "cause", err)
		} else {
			a.link.ReportUsage(used)
		}
		a.reportPressure()
		return nil
	})
}

func (a *agent) reportPressure() {
	if err := a.status.Pressure(a.DataDir); err != nil {
		a.log.Warn("pressure not measured", "cause", err)
	}
}

// dialPod connects to a port on the pod's loopback, which for a hostNetwork pod is the node's.
func (a *agent) dialPod(ctx context.Context, pod types.UID, port int32) (net.Conn, error) {
	if assigned := a.link.Assignments()[pod].Pod; assigned != nil && assigned.Spec.HostNetwork {
		loopback := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), uint16(port))
		return new(net.Dialer).DialContext(ctx, "tcp", loopback.String())
	}
	return a.network.Dial(ctx, string(pod), port)
}

// dialPodAddress connects from the node, so a port that is open only on the pod's loopback stays private.
func (a *agent) dialPodAddress(ctx context.Context, pod types.UID, port int32) (net.Conn, error) {
	var address netip.Addr
	var namespace string
	if assigned := a.link.Assignments()[pod].Pod; assigned != nil && assigned.Spec.HostNetwork {
		address = a.address
	}
	for _, attachment := range a.network.Attachments() {
		if attachment.UID == string(pod) {
			address, namespace = attachment.IP, attachment.NetNS
		}
	}
	if !address.IsValid() {
		return nil, fmt.Errorf("pod %s has no network on this node", pod)
	}
	conn, err := (&net.Dialer{Timeout: 30 * time.Second}).DialContext(ctx, "tcp", netip.AddrPortFrom(address, uint16(port)).String())
	if errors.Is(err, syscall.ECONNREFUSED) {
		if open, unknown := probes.Listeners(namespace); unknown == nil {
			err = fmt.Errorf("%w; %s", err, listeners.Describe(open))
		}
	}
	return conn, err
}
