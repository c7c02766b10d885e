// Package pki keeps the cluster's keys and issues its certificates. Its files
// have mode 0600 and are replaced atomically.
package pki

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"coracle/internal/jointoken"
	"coracle/internal/keptfile"
)

// lifetime is that of every certificate but the authority's own.
const lifetime = 10 * 365 * 24 * time.Hour

// No certificate has a real start, so none is refused because a clock is, or was, wrong.
// The end is RFC 5280's for a certificate that has none.
var dawn, never = time.Unix(0, 0), time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC)

// Authority is the cluster's root of trust.
type Authority struct {
	Certificate *x509.Certificate
	// CertificatePEM is what clients are given to trust.
	CertificatePEM []byte
	// TokenKey signs service account tokens. It is a P-256 key.
	TokenKey *ecdsa.PrivateKey
	// JoinToken admits new nodes.
	JoinToken jointoken.Token
	// ServerToken admits new servers, which are given every key.
	ServerToken jointoken.Token
	// Now is the clock by which certificates and tokens expire.
	Now func() time.Time

	dataDir string
	key     crypto.PrivateKey
}

// Open loads the keys in the server's data folder, making those that are missing.
func Open(dataDir string) (*Authority, error) {
	if err := os.MkdirAll(filepath.Join(dataDir, keysDir), 0o700); err != nil {
		return nil, err
	}
	root, err := keptfile.Load(filepath.Join(dataDir, authorityFile), newRoot,
		func(pem []byte) (tls.Certificate, error) { return tls.X509KeyPair(pem, pem) })
	if err != nil {
		return nil, err
	}
	tokenKey, err := keptfile.Load(filepath.Join(dataDir, tokenKeyFile), keyutil.MakeEllipticPrivateKeyPEM, keptfile.ParseKey)
	if err != nil {
		return nil, err
	}
	a := &Authority{Certificate: root.Leaf, TokenKey: tokenKey, Now: time.Now, dataDir: dataDir, key: root.PrivateKey}
	for name, token := range map[string]*jointoken.Token{joinTokenFile: &a.JoinToken, serverTokenFile: &a.ServerToken} {
		*token, err = keptfile.Load(filepath.Join(dataDir, name),
			func() ([]byte, error) { return fmt.Appendln(nil, jointoken.New(root.Leaf)), nil },
			func(text []byte) (jointoken.Token, error) { return jointoken.Parse(string(text)) })
		if err != nil {
			return nil, err
		}
	}
	a.CertificatePEM, err = cert.EncodeCertificates(root.Leaf)
	return a, err
}

// Pool returns a pool that trusts only this authority.
func (a *Authority) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(a.Certificate)
	return pool
}

// Due says that a certificate is to be renewed: it has under half a life left, or is dated in the future.
func (a *Authority) Due(certificate *x509.Certificate) bool {
	now := a.Now()
	return now.Add(lifetime/2).After(certificate.NotAfter) || now.Before(certificate.NotBefore)
}

func newRoot() ([]byte, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "coracle"}, KeyUsage: x509.KeyUsageCertSign,
		IsCA: true, BasicConstraintsValid: true, NotAfter: never,
	}
	certificatePEM, err := sign(template, key.Public(), template, key)
	return append(certificatePEM, keyPEM...), err
}

func newKey() (key *ecdsa.PrivateKey, keyPEM []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return key, keyPEM, err
}

func sign(template *x509.Certificate, public crypto.PublicKey, issuer *x509.Certificate, issuerKey crypto.PrivateKey) ([]byte, error) {
	template.NotBefore = dawn
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, public, issuerKey)
	if err != nil {
		return nil, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	return cert.EncodeCertificates(&x509.Certificate{Raw: der})
}
