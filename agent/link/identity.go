package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"coracle/internal/jointoken"
	"coracle/internal/keptfile"
	"coracle/internal/retry"
	"coracle/proto"
)

// identity returns the node's TLS settings, joining the cluster if it has none
// yet. The file holds the node's certificate, the authority's, and the node's key.
func (l *Link) identity(ctx context.Context) (*tls.Config, error) {
	path := filepath.Join(l.config.DataDir, "identity.pem")
	return keptfile.Load(path, func() (pem []byte, err error) {
		err = l.retry(ctx, "join", func() error {
			pem, err = l.join(ctx)
			return err
		})
		return pem, err
	}, func(pem []byte) (*tls.Config, error) {
		pair, err := tls.X509KeyPair(pem, pem)
		if err != nil {
			return nil, err
		}
		if name := pair.Leaf.Subject.CommonName; name != proto.NodeUserPrefix+l.config.Node {
			return nil, fmt.Errorf("it belongs to %s, not to %q; pass the old name with --name, or remove the file to join anew", name, l.config.Node)
		}
		authority, err := x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
		if err != nil {
			return nil, err
		}
		settings := jointoken.Trusting(authority, proto.ServerName)
		settings.Certificates = []tls.Certificate{pair}
		return settings, nil
	})
}

func (l *Link) join(ctx context.Context) ([]byte, error) {
	token, err := jointoken.Read(l.config.TokenFile)
	if err != nil {
		return nil, err
	}
	trust, authority, err := token.Trust(ctx, l.config.Server, proto.ServerName)
	if err != nil {
		return nil, err
	}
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
	conn, err := dial(l.config.Server, trust)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := proto.NewGatewayClient(conn).Join(ctx, &proto.JoinRequest{Node: l.config.Node, Secret: token.Secret, PublicKey: public})
	if slices.Contains([]codes.Code{codes.PermissionDenied, codes.InvalidArgument, codes.AlreadyExists}, status.Code(err)) {
		return nil, retry.Refusal(errors.New(status.Convert(err).Message()))
	} else if err != nil {
		return nil, err
	}
	authorityPEM, err := cert.EncodeCertificates(authority)
	return bytes.Join([][]byte{reply.GetCertificate(), authorityPEM, keyPEM}, nil), err
}
