// Package network is a node's network: its pods' links, its routes to other
// nodes, Services, policies and DNS. All but DNS lives in the kernel and works on without
// the agent, and a new agent changes none of it until it has the full table.
package network

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"coracle/agent/network/addressing"
	"coracle/agent/network/balance"
	"coracle/agent/network/flows"
	"coracle/agent/network/healthcheck"
	"coracle/agent/network/kernelwatch"
	"coracle/agent/network/podlink"
	"coracle/agent/network/routing"
	"coracle/agent/network/ruleset"
	"coracle/dns"
	"coracle/internal/wakeup"
	"coracle/proto"
)

// Config describes the node.
type Config struct {
	NodeName string
	NodeIP   netip.Addr
	Settings *proto.Settings
	// RunDir keeps what must outlast the agent but not a reboot, in a folder "network".
	RunDir string
	// OnBlocked, if set, hears which chain of the host's firewall drops pod
	// traffic and how to cure it, and hears "" once none does.
	OnBlocked func(message string)
	// OnAddress, if set, hears a pod's new address while there are policies, before the pod can use it.
	OnAddress func(pod *corev1.Pod, ip netip.Addr)
}

type (
	// Pod is what a pod asks of the network.
	Pod = podlink.Pod
	// HostPort leads a port of the node to a port of a pod.
	HostPort = balance.HostPort
	// Attachment is a pod that has its network.
	Attachment = podlink.Attachment
)

// Network is safe for concurrent use.
type Network struct {
	config Config
	plan   addressing.Plan
	log    *slog.Logger
	links  *podlink.Links
	names  *dns.Server
	guard  *guard

	routeWatch, ruleWatch *kernelwatch.Watch
	podMTU                atomic.Int32
	// informed is closed once the first full table is in.
	informed chan struct{}
	// due holds the chores that wait for Run, and wake tells it of them.
	due  atomic.Uint32
	wake wakeup.Signal

	// mu guards the rest, and orders the writes to routes and rules.
	mu        sync.Mutex
	services  map[string]serviceName
	peers     map[string]peer
	frontends *balance.Table
	rules     *ruleset.Ruleset
	health    *healthcheck.Ports
	suspects  flows.Suspects
	host      routing.Host // as the last full pass found it
	fenced    []netip.Addr
	// complete says that the rows are a full table. Until then the kernel is left as it is.
	complete bool
	stopped  bool
}

// New checks that the host can carry the cluster's network, and adopts the pods
// that are attached. Its errors say what the user should do.
func New(config Config, log *slog.Logger) (*Network, error) {
	plan, err := addressing.NewPlan(config.NodeIP, config.Settings)
	if err != nil {
		return nil, err
	}
	n := &Network{
		config: config, plan: plan, log: log,
		informed: make(chan struct{}), wake: wakeup.New(),
		services: map[string]serviceName{}, peers: map[string]peer{},
		frontends: balance.NewTable(), health: healthcheck.New(config.NodeName), suspects: flows.Suspects{},
	}
	n.rules = ruleset.New(plan, func(port uint32) error { return n.ruleWatch.Ignore(ruleset.TableName, port) })
	n.guard = n.newGuard()
	n.names = n.newNameServer()
	if err := n.open(); err != nil {
		n.close()
		return nil, err
	}
	return n, nil
}

func (n *Network) open() (err error) {
	if err := routing.CheckRanges(n.plan); err != nil {
		return err
	}
	host, err := routing.Prepare(n.plan)
	if err != nil {
		return err
	}
	n.podMTU.Store(int32(host.PodMTU))
	if n.routeWatch, err = kernelwatch.Routing(); err != nil {
		return err
	}
	if n.ruleWatch, err = kernelwatch.Rules(); err != nil {
		return fmt.Errorf("%w; run `modprobe nf_tables`", err)
	}
	// Holding these addresses also keeps a second agent off the host's network.
	if err := n.listenForQueries(); err != nil {
		return err
	}
	if err := n.rules.Check(); err != nil {
		return err
	}
	if n.links, err = podlink.Open(n.plan, filepath.Join(n.config.RunDir, "network")); err != nil {
		return err
	}
	for _, a := range n.links.All() {
		n.frontends.Set(podOwner(a.UID), balance.OfHostPorts(a.IP, a.HostPorts))
		n.guard.table.Attach(a.UID, a.Namespace, a.IP)
	}
	return nil
}

func (n *Network) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stopped = true
	for _, watch := range []*kernelwatch.Watch{n.routeWatch, n.ruleWatch} {
		if watch != nil {
			watch.Close()
		}
	}
	n.names.Close()
	n.health.Close()
	n.rules.Close()
	n.guard.close()
}

// Run answers DNS and repairs what others break, from the first full table until the context ends.
func (n *Network) Run(ctx context.Context) error {
	defer n.close()
	select {
	case <-ctx.Done():
		return nil
	case <-n.informed:
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return n.names.Run(ctx) })
	group.Go(func() error { return n.routeWatch.Run(ctx, n.routingChanged) })
	group.Go(func() error { return n.ruleWatch.Run(ctx, n.rulesChanged) })
	group.Go(func() error { n.links.Run(ctx, n.log); return nil })
	group.Go(func() error { n.doChores(ctx); return nil })
	return group.Wait()
}

// Attach gives a pod a network namespace with an address, through which packets
// pass at once unless it is gated. For a pod that has one, it returns that.
func (n *Network) Attach(pod Pod) (Attachment, error) {
	a, err := n.links.Attach(pod, int(n.podMTU.Load()), n.guard)
	if err != nil {
		n.guard.dismiss(pod.UID)
	} else if len(a.HostPorts) > 0 {
		err = n.setHostPorts(a.UID, balance.OfHostPorts(a.IP, a.HostPorts))
	}
	if err != nil {
		return Attachment{}, fmt.Errorf("set up the pod's network: %w", err)
	}
	return a, nil
}

// Detach takes a pod's network away, if it has one.
func (n *Network) Detach(uid string) (err error) {
	if a, _ := n.links.Get(uid); len(a.HostPorts) > 0 {
		err = n.setHostPorts(uid, nil)
	}
	if err == nil {
		err = n.links.Detach(uid)
	}
	if err != nil {
		return fmt.Errorf("remove the pod's network: %w", err)
	}
	n.guard.dismiss(uid)
	return nil
}

// Attachments lists the pods that have a network, those of an earlier agent included.
func (n *Network) Attachments() []Attachment { return n.links.All() }

// Dial connects to a TCP port on a pod's own loopback.
func (n *Network) Dial(ctx context.Context, uid string, port int32) (net.Conn, error) {
	if port < 1 || port > 65535 {
		return nil, fmt.Errorf("%d is not a port", port)
	}
	return n.links.Dial(ctx, uid, uint16(port))
}

func (n *Network) setHostPorts(uid string, frontends []balance.Frontend) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.frontends.Set(podOwner(uid), frontends)
	return n.attempt(choreRules, n.syncRules)
}

func podOwner(uid string) string { return "pod " + uid }
