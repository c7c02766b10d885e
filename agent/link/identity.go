package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"coracle/internal/jointoken"
	"coracle/internal/keptfile"
	"coracle/proto"
)

// refusal is a failure that trying again will not cure.
type refusal struct{ error }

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
		return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: poolOf(authority), ServerName: proto.ServerName}, nil
	})
}

func (l *Link) join(ctx context.Context) ([]byte, error) {
	text, err := os.ReadFile(l.config.TokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if err != nil {
		return nil, refusal{err}
	}
	token, err := jointoken.Parse(string(text))
	if err != nil {
		return nil, refusal{fmt.Errorf("read %s: %w", l.config.TokenFile, err)}
	}
	authority, err := l.fetchAuthority(ctx, token)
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
	conn, err := l.dial(&tls.Config{RootCAs: poolOf(authority), ServerName: proto.ServerName})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := proto.NewGatewayClient(conn).Join(ctx, &proto.JoinRequest{Node: l.config.Node, Secret: token.Secret, PublicKey: public})
	if slices.Contains([]codes.Code{codes.PermissionDenied, codes.InvalidArgument, codes.AlreadyExists}, status.Code(err)) {
		return nil, refusal{errors.New(status.Convert(err).Message())}
	} else if err != nil {
		return nil, err
	}
	authorityPEM, err := cert.EncodeCertificates(authority)
	return bytes.Join([][]byte{reply.GetCertificate(), authorityPEM, keyPEM}, nil), err
}

// fetchAuthority picks from the server's chain the certificate that the token
// names. Nothing is sent on this connection, so it needs no other check.
func (l *Link) fetchAuthority(ctx context.Context, token jointoken.Token) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, NextProtos: []string{"h2"}}}
	conn, err := dialer.DialContext(ctx, "tcp", l.config.Server)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	for _, certificate := range conn.(*tls.Conn).ConnectionState().PeerCertificates {
		if jointoken.Hash(certificate) == token.AuthorityHash {
			return certificate, nil
		}
	}
	return nil, refusal{fmt.Errorf("the server at %s is not the one that issued the token; check the address, or copy its join-token file again", l.config.Server)}
}

func poolOf(authority *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(authority)
	return pool
}
