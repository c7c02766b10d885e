package enrol

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"coracle/internal/datadir"
	"coracle/internal/jointoken"
	"coracle/proto"
)

// identityFile holds the node's certificate, the authority's, and the node's key.
const identityFile = "identity.pem"

var errNotStored = errors.New("the node's certificate cannot be stored")

// Identity is what a node shows to its servers, and what it trusts them by.
type Identity struct {
	dataDir   string
	authority *x509.Certificate
	pair      atomic.Pointer[tls.Certificate]
}

// Load reads a node's identity. It fails with fs.ErrNotExist before the node has joined.
func Load(dataDir, node string) (*Identity, error) {
	path := filepath.Join(dataDir, identityFile)
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w; remove the file to join anew", path, err)
	}
	if name := strings.TrimPrefix(pair.Leaf.Subject.CommonName, proto.NodeUserPrefix); name != node {
		return nil, fmt.Errorf("%s belongs to node %q, not to %q; pass the old name with --name, or remove the file to join anew", path, name, node)
	}
	identity := &Identity{dataDir: dataDir}
	identity.pair.Store(&pair)
	identity.authority, err = x509.ParseCertificate(pair.Certificate[len(pair.Certificate)-1])
	return identity, err
}

// TLS returns settings that always show the latest certificate.
func (i *Identity) TLS() *tls.Config {
	settings := jointoken.Trusting(i.authority, proto.ServerName)
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return i.pair.Load(), nil }
	return settings
}

func (i *Identity) store(certificatePEM []byte, key crypto.PrivateKey) error {
	authorityPEM, err := cert.EncodeCertificates(i.authority)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	pem := slices.Concat(certificatePEM, authorityPEM, keyPEM)
	pair, err := tls.X509KeyPair(pem, pem)
	if err != nil {
		return fmt.Errorf("read the certificate from the server: %w", err)
	}
	i.pair.Store(&pair)
	if err = datadir.Mark(i.dataDir); err == nil {
		err = atomicwriter.WriteFile(filepath.Join(i.dataDir, identityFile), pem, 0o600)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errNotStored, err)
	}
	return nil
}
