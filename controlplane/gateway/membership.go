package gateway

import (
	"context"

	"coracle/controlplane/tokens"
	"coracle/internal/version"
	"coracle/proto"
)

// membership is the server's end of proto.Membership.
type membership struct {
	proto.UnimplementedMembershipServer
	gateway *Gateway
}

// Greet implements proto.MembershipServer.
func (m membership) Greet(ctx context.Context, _ *proto.Nothing) (_ *proto.Greeting, err error) {
	greeting, shown, authority := &proto.Greeting{Protocol: version.Own().String()}, credentialOf(ctx), m.gateway.Authority
	if authority.Due(shown.certificate) {
		greeting.Certificate, err = authority.IssueNode(shown.NodeClaim, shown.certificate.PublicKey)
	}
	return greeting, err
}

// CheckToken implements proto.MembershipServer.
func (m membership) CheckToken(ctx context.Context, asked *proto.Application) (*proto.Terms, error) {
	role := tokens.Server
	if asked.GetNodeOnly() {
		role = tokens.Node
	}
	return &proto.Terms{Shared: m.gateway.Shared}, m.gateway.checkToken(ctx, asked.GetSecret(), role)
}
