package gateway

import (
	"context"
	"crypto/subtle"
	"crypto/x509"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/validation"

	"coracle/controlplane/pki"
	"coracle/proto"
)

// Join implements proto.GatewayServer.
func (g *Gateway) Join(_ context.Context, request *proto.JoinRequest) (*proto.JoinResponse, error) {
	node := request.GetNode()
	if subtle.ConstantTimeCompare([]byte(request.GetSecret()), []byte(g.Authority.JoinToken.Secret)) != 1 {
		return nil, status.Error(codes.PermissionDenied, "the join token is wrong; copy the server's join-token file again")
	}
	// The name is also the value of the node's hostname label.
	if faults := append(validation.IsDNS1123Subdomain(node), validation.IsValidLabelValue(node)...); len(faults) > 0 {
		return nil, status.Errorf(codes.InvalidArgument, "%q cannot name a node: %s; choose another with --name", node, strings.Join(faults, "; "))
	}
	if g.connection(node) != nil {
		return nil, status.Errorf(codes.AlreadyExists, "a live node is already named %q; choose another name with --name", node)
	}
	key, err := x509.ParsePKIXPublicKey(request.GetPublicKey())
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "read the node's public key: %v", err)
	}
	certificate, err := g.Authority.IssueNode(node, key)
	if err != nil {
		return nil, err
	}
	g.Log.Info("node joined", "node", node)
	return &proto.JoinResponse{Certificate: certificate}, nil
}

// caller returns the node whose certificate a call came with.
func caller(ctx context.Context) (string, error) {
	if remote, known := peer.FromContext(ctx); known {
		if info, secure := remote.AuthInfo.(credentials.TLSInfo); secure && len(info.State.VerifiedChains) > 0 {
			if node, isNode := pki.NodeName(info.State.VerifiedChains[0][0]); isNode {
				return node, nil
			}
		}
	}
	return "", status.Error(codes.Unauthenticated, "this call needs a node's certificate; join first")
}
