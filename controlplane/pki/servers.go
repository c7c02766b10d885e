package pki

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/moby/sys/atomicwriter"

	"coracle/internal/keptfile"
	"coracle/proto"
)

// The files in a data folder.
const (
	keysDir         = "pki"
	authorityFile   = "pki/authority.pem"
	tokenKeyFile    = "pki/tokens.key"
	joinTokenFile   = "join-token"
	serverTokenFile = "server-token"
	peerFile        = "pki/peer.pem"
	trustFile       = "pki/authority.crt"
)

var sharedFiles = []string{authorityFile, tokenKeyFile, joinTokenFile, serverTokenFile}

// Keys holds, by file name, the secrets that all of a cluster's servers share.
type Keys map[string][]byte

// Export returns the keys for a new server or a backup.
func (a *Authority) Export() (keys Keys, err error) {
	keys = Keys{}
	for _, name := range sharedFiles {
		if keys[name], err = os.ReadFile(filepath.Join(a.dataDir, name)); err != nil {
			return nil, err
		}
	}
	return keys, nil
}

// Issued says whether exported keys are this authority's.
func (a *Authority) Issued(keys Keys) bool {
	root, err := tls.X509KeyPair(keys[authorityFile], keys[authorityFile])
	return err == nil && root.Leaf.Equal(a.Certificate)
}

// Import replaces the keys in a data folder, and opens them.
func Import(dataDir string, keys Keys) (*Authority, error) {
	if missing := slices.IndexFunc(sharedFiles, func(name string) bool { return len(keys[name]) == 0 }); missing >= 0 {
		return nil, fmt.Errorf("the cluster's keys lack %s", sharedFiles[missing])
	}
	if err := os.RemoveAll(filepath.Join(dataDir, keysDir)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(dataDir, keysDir), 0o700); err != nil {
		return nil, err
	}
	for _, name := range sharedFiles {
		if err := atomicwriter.WriteFile(filepath.Join(dataDir, name), keys[name], 0o600); err != nil {
			return nil, err
		}
	}
	return Open(dataDir)
}

// Peer is what a server shows to the other servers, as their client and as their server.
type Peer struct {
	// TLS suits both ends. As a server it verifies a certificate if one is shown: see IsPeer.
	TLS *tls.Config
	// The same, as files.
	IdentityFile, AuthorityFile string
}

// Peer loads this server's certificate, making or renewing it if need be. So does each handshake.
func (a *Authority) Peer() (Peer, error) {
	peer := Peer{IdentityFile: filepath.Join(a.dataDir, peerFile), AuthorityFile: filepath.Join(a.dataDir, trustFile)}
	_, err := a.peerCertificate()
	if err != nil {
		return peer, err
	}
	peer.TLS = &tls.Config{
		GetCertificate:       func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return a.peerCertificate() },
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return a.peerCertificate() },
		MinVersion:           tls.VersionTLS13, Time: a.Now,
		RootCAs: a.Pool(), ServerName: proto.ServerName, ClientCAs: a.Pool(), ClientAuth: tls.VerifyClientCertIfGiven,
	}
	_, err = keptfile.Load(peer.AuthorityFile, func() ([]byte, error) { return a.CertificatePEM, nil }, func(pem []byte) ([]byte, error) { return pem, nil })
	return peer, err
}

// peerCertificate keeps it in a file, which etcd reads for each connection that it opens.
func (a *Authority) peerCertificate() (*tls.Certificate, error) {
	path := filepath.Join(a.dataDir, peerFile)
	parse := func(pem []byte) (*tls.Certificate, error) {
		pair, err := tls.X509KeyPair(pem, pem)
		return &pair, err
	}
	kept, err := keptfile.Load(path, a.newPeer, parse)
	if err != nil || !a.Due(kept.Leaf) {
		return kept, err
	}
	fresh, err := a.newPeer()
	if err != nil {
		return nil, err
	}
	_ = atomicwriter.WriteFile(path, fresh, 0o600) // on a full disk, a later handshake tries again
	return parse(fresh)
}

func (a *Authority) newPeer() ([]byte, error) {
	template := leaf("coracle-server", x509.ExtKeyUsageClientAuth)
	template.ExtKeyUsage, template.DNSNames = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth), []string{proto.ServerName}
	certificatePEM, keyPEM, err := a.issueWithKey(template)
	return slices.Concat(certificatePEM, a.CertificatePEM, keyPEM), err
}

// IsPeer says whether a connection is from a server. No node's or user's certificate has a DNS name.
func IsPeer(state *tls.ConnectionState) bool {
	return state != nil && len(state.VerifiedChains) > 0 && slices.Contains(state.VerifiedChains[0][0].DNSNames, proto.ServerName)
}
