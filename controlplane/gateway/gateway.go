// Package gateway serves the agents. It sends each node its own share of the
// view, and puts what the node reports into the view. It never dials a node,
// and a node can speak only for itself and the pods that it was sent.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"

	"coracle/controlplane/archives"
	"coracle/controlplane/enrolments"
	"coracle/controlplane/events"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/gateway/pulses"
	"coracle/controlplane/gateway/table"
	"coracle/controlplane/pki"
	"coracle/controlplane/plan"
	"coracle/controlplane/tokens"
	"coracle/controlplane/view"
	"coracle/internal/burst"
	"coracle/proto"
)

// maxReportBytes is far above the statuses of a full node, and bounds what a caller with no certificate can send.
const maxReportBytes = 32 << 20

// Config holds what a gateway works with.
type Config struct {
	View   *view.View
	Writer plan.Writer
	// Settle returns once the view holds every write made so far.
	Settle     func(context.Context) error
	Events     *events.Recorder
	Authority  *pki.Authority
	Archives   *archives.Store
	Tokens     *tokens.Book
	Enrolments *enrolments.Register
	// Shared is the flags that all servers must have in common.
	Shared string
	// Servers, if set, returns the address of every server, this one first.
	Servers func() []string
	// AnswerFor serves, in the background, a connection that was made to a node's scrape port.
	AnswerFor func(ctx context.Context, node string, conn net.Conn) error
	// MintToken issues a service account token that is bound to the pod.
	MintToken              func(ctx context.Context, pod *corev1.Pod, audience string, lifetime time.Duration) (token string, expires time.Time, err error)
	PodRange, ServiceRange netip.Prefix
	Domain                 string
	// LostAfter is the silence after which a node is NotReady. The other timers follow from it.
	LostAfter time.Duration
	Fence     ledger.Term
	Log       *slog.Logger
}

// Gateway is the server's end of proto.Gateway.
type Gateway struct {
	proto.UnimplementedGatewayServer
	Config
	pulses   *pulses.Pulses
	routed   *routedPods
	shared   *table.Shared
	arrivals arrivals
	ranges   podRanges
	began    time.Time

	mu          sync.Mutex
	connections map[string]*connection // by node
	attached    chan struct{}          // closed and replaced by each new connection
	sessions    map[string]*session    // those that wait for their agent, by id
}

// New returns a gateway that serves nothing until Run.
func New(config Config) *Gateway {
	g := &Gateway{Config: config, routed: newRoutedPods(config.View), connections: map[string]*connection{}, sessions: map[string]*session{}}
	g.began, g.attached = time.Now(), make(chan struct{})
	g.arrivals.at = map[string]time.Time{}
	g.pulses = pulses.New(config.View, clock.RealClock{}, config.LostAfter, g.dropLost)
	g.shared = table.Share(config.View, g.routed.rerouted)
	return g
}

// Run serves agents until ctx ends.
func (g *Gateway) Run(ctx context.Context, listener net.Listener) error {
	server := grpc.NewServer(append(append(burst.ServerOptions(g.Authority.GatewayTLS()), g.door()...),
		grpc.MaxRecvMsgSize(maxReportBytes), grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute}))...)
	proto.RegisterGatewayServer(server, g)
	proto.RegisterMembershipServer(server, membership{gateway: g})
	proto.RegisterFenceServer(server, &leases{Config: &g.Config, holders: map[string]*holder{}})
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	running.Go(func() { g.Enrolments.Run(ctx) })
	running.Go(func() { g.shared.Run(ctx) })
	running.Go(func() {
		g.pulses.Run(ctx)
		server.Stop()
	})
	return server.Serve(listener)
}

// IssueToken implements proto.GatewayServer.
func (g *Gateway) IssueToken(ctx context.Context, request *proto.TokenRequest) (*proto.TokenResponse, error) {
	node, err := caller(ctx)
	if err != nil {
		return nil, err
	}
	pod := g.podOn(node, request.GetPod())
	if pod == nil {
		return nil, status.Errorf(codes.PermissionDenied, "pod %q is not on node %q", request.GetPod().GetName(), node)
	}
	token, expires, err := g.MintToken(ctx, pod, request.GetAudience(), time.Duration(request.GetLifetimeSeconds())*time.Second)
	if err != nil {
		return nil, status.Error(codes.FailedPrecondition, err.Error())
	}
	return &proto.TokenResponse{Token: token, ExpiresUnix: expires.Unix()}, nil
}

// podOn returns the pod if it is bound to the node, and otherwise nil.
func (g *Gateway) podOn(node string, ref *proto.PodRef) *corev1.Pod {
	pod := view.Lookup[*corev1.Pod](g.View, ref.GetNamespace(), ref.GetName())
	if pod == nil || pod.Spec.NodeName != node || string(pod.UID) != ref.GetUid() {
		return nil
	}
	return pod
}
