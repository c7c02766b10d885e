package enrol

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/keyutil"

	"coracle/internal/burst"
	"coracle/internal/jointoken"
	"coracle/internal/keptfile"
	"coracle/internal/retry"
	"coracle/internal/version"
	"coracle/proto"
)

// ErrDismissed says that the node's certificate will never work again.
var ErrDismissed = errors.New("the server no longer accepts this node")

// Dial returns a connection to a gateway, whose calls name this program's version.
func Dial(server string, settings *tls.Config) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///"+server, append(burst.DialOptions(settings), grpc.WithContextDialer(retry.Dial), grpc.WithPerRPCCredentials(versionHeader{}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: retry.HandshakeTimeout}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)))...) // the full table is one message
}

type versionHeader struct{}

func (versionHeader) RequireTransportSecurity() bool { return true }

func (versionHeader) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{version.ProtocolHeader: version.Own().String()}, nil
}

func dialTrusting(ctx context.Context, server string, token jointoken.Token) (*grpc.ClientConn, *x509.Certificate, error) {
	trust, authority, err := token.Trust(ctx, server, proto.ServerName)
	if err != nil {
		return nil, nil, err
	}
	conn, err := Dial(server, trust)
	return conn, authority, err
}

// verdict turns the server's final answers into refusals.
func verdict(err error) error {
	switch status.Code(err) {
	case codes.PermissionDenied, codes.InvalidArgument, codes.AlreadyExists, codes.FailedPrecondition, codes.ResourceExhausted:
		return retry.Refusal(errors.New(status.Convert(err).Message()))
	}
	return err
}

// Join tries once to get a new identity from a server's host and port, and stores it.
func Join(ctx context.Context, server string, token jointoken.Token, node, dataDir string) (*Identity, error) {
	keyPEM, err := keyutil.MakeEllipticPrivateKeyPEM()
	if err != nil {
		return nil, err
	}
	key, err := keptfile.ParseKey(keyPEM)
	if err != nil {
		return nil, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return nil, err
	}
	conn, authority, err := dialTrusting(ctx, server, token)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := proto.NewGatewayClient(conn).Join(ctx, &proto.JoinRequest{Node: node, Secret: token.Secret, PublicKey: public})
	if err != nil {
		return nil, verdict(err)
	}
	identity := &Identity{dataDir: dataDir, authority: authority}
	if err := identity.store(reply.GetCertificate(), key); err != nil {
		return nil, retry.Refusal(err)
	}
	return identity, nil
}

// Greet checks that the server accepts the node and its version, and stores the certificate
// if it is given a new one. Connections that were opened before a renewal still show the old one.
func (i *Identity) Greet(ctx context.Context, conn grpc.ClientConnInterface) (renewed bool, err error) {
	greeting, err := proto.NewMembershipClient(conn).Greet(ctx, &proto.Nothing{})
	switch status.Code(err) {
	case codes.OK, codes.Unimplemented: // the first release has no greeting
	case codes.PermissionDenied:
		return false, fmt.Errorf("%w: %s", ErrDismissed, status.Convert(err).Message())
	default:
		return false, err
	}
	if err := version.Agree("the agent", version.Own(), "the server", version.ParseSpeaker(greeting.GetProtocol())); err != nil {
		return false, status.Error(codes.FailedPrecondition, err.Error())
	}
	if len(greeting.GetCertificate()) == 0 {
		return false, nil
	}
	// On a full disk the new certificate serves from memory, and the next start gets another.
	if err := i.store(greeting.GetCertificate(), i.pair.Load().PrivateKey); err != nil && !errors.Is(err, errNotStored) {
		return false, err
	}
	return true, nil
}

func (i *Identity) greetAt(ctx context.Context, server string) error {
	conn, err := Dial(server, i.TLS())
	if err != nil {
		return err
	}
	defer conn.Close()
	switch _, err = i.Greet(ctx, conn); {
	case errors.Is(err, ErrDismissed):
		return retry.Refusal(err)
	case strings.Contains(status.Convert(err).Message(), "unknown authority"): // gRPC keeps only the text of a handshake's error
		return retry.Refusal(fmt.Errorf("the server at %s is not of this node's cluster; check the address, or run `coracle reset` first", server))
	}
	return verdict(err)
}
