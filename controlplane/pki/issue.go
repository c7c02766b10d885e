package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/netip"
	"slices"
	"sync"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
)

// ServingTLS returns settings for a server that is known by the given names and
// addresses. It verifies a client's certificate if one is shown.
func (a *Authority) ServingTLS(hosts ...string) (*tls.Config, error) {
	template := leaf("coracle-server", x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if address, err := netip.ParseAddr(host); err == nil {
			template.IPAddresses = append(template.IPAddresses, address.AsSlice())
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	certificatePEM, keyPEM, err := a.issueWithKey(template)
	if err != nil {
		return nil, err
	}
	// A joining node learns the authority from this chain, and checks it against its token.
	pair, err := tls.X509KeyPair(append(certificatePEM, a.CertificatePEM...), keyPEM)
	settings := a.serving()
	settings.Certificates = []tls.Certificate{pair}
	return settings, err
}

// ServingTLSAs is ServingTLS for a server whose names and addresses change. It also renews the certificate.
func (a *Authority) ServingTLSAs(hosts func() []string) *tls.Config {
	var mu sync.Mutex
	var named []string
	var current *tls.Certificate
	settings := a.serving()
	settings.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if now := hosts(); current == nil || !slices.Equal(now, named) || a.Due(current.Leaf) {
			fresh, err := a.ServingTLS(now...)
			if err != nil {
				return nil, err
			}
			named, current = now, &fresh.Certificates[0]
		}
		return current, nil
	}
	return settings
}

func (a *Authority) serving() *tls.Config {
	return &tls.Config{MinVersion: tls.VersionTLS12, ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: a.Pool(), Time: a.Now}
}

// IssueClient returns a new certificate and key for a user of the API.
func (a *Authority) IssueClient(name string, groups ...string) (certificatePEM, keyPEM []byte, err error) {
	return a.issueWithKey(leaf(name, x509.ExtKeyUsageClientAuth, groups...))
}

// WriteAdminKubeconfig writes a kubeconfig with every right on the API at url.
func (a *Authority) WriteAdminKubeconfig(path, url string) error {
	const name = "coracle"
	certificatePEM, keyPEM, err := a.IssueClient("admin", user.SystemPrivilegedGroup)
	if err != nil {
		return err
	}
	data, err := clientcmd.Write(clientapi.Config{
		Clusters:       map[string]*clientapi.Cluster{name: {Server: url, CertificateAuthorityData: a.CertificatePEM}},
		AuthInfos:      map[string]*clientapi.AuthInfo{name: {ClientCertificateData: certificatePEM, ClientKeyData: keyPEM}},
		Contexts:       map[string]*clientapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, data, 0o600)
}

func leaf(name string, usage x509.ExtKeyUsage, groups ...string) *x509.Certificate {
	return &x509.Certificate{
		Subject:  pkix.Name{CommonName: name, Organization: groups},
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
	}
}

func (a *Authority) issueWithKey(template *x509.Certificate) (certificatePEM, keyPEM []byte, err error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, nil, err
	}
	certificatePEM, err = a.issue(template, key.Public())
	return certificatePEM, keyPEM, err
}

func (a *Authority) issue(template *x509.Certificate, public crypto.PublicKey) (certificatePEM []byte, err error) {
	template.NotAfter = a.Now().Add(lifetime)
	return sign(template, public, a.Certificate, a.key)
}
