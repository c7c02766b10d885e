package gateway

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"coracle/controlplane/enrolments"
	"coracle/controlplane/pki"
	"coracle/internal/version"
	"coracle/proto"
)

// credential is the certificate that a call came with, once enter has passed it.
type credential struct {
	pki.NodeClaim
	certificate *x509.Certificate
}

type credentialKey struct{}

func credentialOf(ctx context.Context) credential {
	shown, _ := ctx.Value(credentialKey{}).(credential)
	return shown
}

var errNoCertificate = status.Error(codes.Unauthenticated, "this call needs a node's certificate; join first")

// caller returns the node whose certificate a call came with.
func caller(ctx context.Context) (string, error) {
	if name := credentialOf(ctx).Name; name != "" {
		return name, nil
	}
	return "", errNoCertificate
}

func speakerOf(ctx context.Context) version.Speaker {
	return version.ParseSpeaker(strings.Join(metadata.ValueFromIncomingContext(ctx, version.ProtocolHeader), ""))
}

// door has every call of every service pass through enter.
func (g *Gateway) door() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, call *grpc.UnaryServerInfo, serve grpc.UnaryHandler) (reply any, err error) {
			err = g.enter(ctx, call.FullMethod, func(ctx context.Context) error {
				reply, err = serve(ctx, request)
				return err
			})
			return reply, err
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, call *grpc.StreamServerInfo, serve grpc.StreamHandler) error {
			return g.enter(stream.Context(), call.FullMethod, func(ctx context.Context) error { return serve(service, admitted{stream, ctx}) })
		}),
	}
}

// enter checks the caller's version and certificate, and serves the call for as long as the certificate counts.
func (g *Gateway) enter(ctx context.Context, method string, serve func(context.Context) error) error {
	if err := version.Agree("the agent", speakerOf(ctx), "the server", version.Own()); err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	if method == proto.Gateway_Join_FullMethodName || method == proto.Membership_CheckToken_FullMethodName {
		return serve(ctx)
	}
	shown, isNode := shownBy(ctx)
	if !isNode {
		return errNoCertificate
	}
	if method != proto.Membership_Greet_FullMethodName && g.Authority.Now().After(shown.certificate.NotAfter) {
		return status.Error(codes.Unauthenticated, "the node's certificate has expired; an agent renews it when it connects")
	}
	ctx, done := g.Enrolments.Admit(context.WithValue(ctx, credentialKey{}, shown), shown.NodeClaim)
	defer done()
	err := ctx.Err()
	if err == nil {
		err = serve(ctx)
	}
	if dismissal, dismissed := errors.AsType[enrolments.Dismissal](context.Cause(ctx)); dismissed {
		return status.Error(codes.PermissionDenied, dismissal.Error())
	}
	return err
}

// shownBy relies on the handshake of pki's GatewayTLS, which has verified any certificate.
func shownBy(ctx context.Context) (shown credential, isNode bool) {
	if remote, known := peer.FromContext(ctx); known {
		if info, secure := remote.AuthInfo.(credentials.TLSInfo); secure && len(info.State.PeerCertificates) > 0 {
			shown.certificate = info.State.PeerCertificates[0]
			shown.NodeClaim, isNode = pki.ClaimOf(shown.certificate)
		}
	}
	return shown, isNode
}

// admitted is a stream that carries nothing once its context has ended.
type admitted struct {
	grpc.ServerStream
	ctx context.Context
}

func (a admitted) Context() context.Context { return a.ctx }

func (a admitted) SendMsg(message any) error {
	if err := a.ctx.Err(); err != nil {
		return err
	}
	return a.ServerStream.SendMsg(message)
}

func (a admitted) RecvMsg(message any) error {
	if err := a.ServerStream.RecvMsg(message); err != nil {
		return err
	}
	return a.ctx.Err()
}
