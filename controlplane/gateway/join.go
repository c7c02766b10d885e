package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"maps"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/reports"
	"coracle/controlplane/store"
	"coracle/controlplane/tokens"
	"coracle/controlplane/view"
	"coracle/internal/enrol"
	"coracle/proto"
)

// arrivals holds the names that were given out a moment ago, to machines that may be about to connect.
type arrivals struct {
	sync.Mutex
	at map[string]time.Time
}

// Join implements proto.GatewayServer.
func (g *Gateway) Join(ctx context.Context, request *proto.JoinRequest) (*proto.JoinResponse, error) {
	node := request.GetNode()
	if err := g.checkToken(ctx, request.GetSecret(), tokens.Node); err != nil {
		return nil, err
	}
	if faults := enrol.NameFaults(node); len(faults) > 0 {
		return nil, status.Errorf(codes.InvalidArgument, "%q cannot name a node: %s; choose another with --name", node, strings.Join(faults, "; "))
	}
	key, err := x509.ParsePKIXPublicKey(request.GetPublicKey())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "read the node's public key: %v", err)
	}
	g.arrivals.Lock()
	defer g.arrivals.Unlock()
	if err := g.Settle(ctx); err != nil {
		return nil, err
	}
	if err := g.vacant(node); err != nil {
		return nil, err
	}
	claim, err := g.Enrolments.Enrol(ctx, node, g.Authority.Now())
	if errors.Is(err, store.ErrDiskFull) || errors.Is(err, store.ErrFull) {
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	} else if err != nil {
		return nil, err
	}
	certificate, err := g.Authority.IssueNode(claim, key)
	if err != nil {
		return nil, err
	}
	g.arrivals.at[node] = time.Now()
	g.Log.Info("node joined", "node", node)
	return &proto.JoinResponse{Certificate: certificate}, nil
}

// vacant refuses a name whose node lives, and has the caller ask again while that is in doubt.
// A namesake counts as dead only when its fenced pods are surely cut off, because the newcomer is given those very pods.
func (g *Gateway) vacant(name string) error {
	maps.DeleteFunc(g.arrivals.at, func(_ string, at time.Time) bool { return time.Since(at) >= g.Fence.Lease })
	_, arriving := g.arrivals.at[name]
	known, silence := view.Lookup[*corev1.Node](g.View, "", name) != nil, view.Lookup[*reports.Silence](g.View, "", name)
	switch {
	case known && silence == nil && g.connection(name) != nil:
		return status.Errorf(codes.AlreadyExists, "a live node is already named %q; choose another name with --name", name)
	case arriving, known && (silence == nil || !silence.Lost || time.Since(silence.CreationTimestamp.Time) < g.Fence.Lease):
		return status.Errorf(codes.Aborted, "the last node named %q may still be alive", name)
	}
	return nil
}

func (g *Gateway) checkToken(ctx context.Context, secret string, role tokens.Role) error {
	err := g.Tokens.Check(ctx, secret, role)
	if refusal, refused := errors.AsType[tokens.Refusal](err); refused {
		return status.Error(codes.PermissionDenied, refusal.Error())
	}
	return err
}
