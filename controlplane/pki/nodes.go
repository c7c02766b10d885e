package pki

import (
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/authentication/user"

	"coracle/proto"
)

// NodeClaim is what a node's certificate says. Package enrolments decides whether it still counts.
type NodeClaim struct {
	Name       string
	Generation int64
}

// IssueNode certifies that a key belongs to a node.
func (a *Authority) IssueNode(claim NodeClaim, public crypto.PublicKey) (certificatePEM []byte, err error) {
	template := leaf(proto.NodeUserPrefix+claim.Name, x509.ExtKeyUsageClientAuth, user.NodesGroup)
	template.Subject.SerialNumber = strconv.FormatInt(claim.Generation, 10)
	return a.issue(template, public)
}

// ClaimOf returns the node that a verified certificate was issued to.
func ClaimOf(certificate *x509.Certificate) (claim NodeClaim, isNode bool) {
	claim.Name, isNode = strings.CutPrefix(certificate.Subject.CommonName, proto.NodeUserPrefix)
	claim.Generation, _ = strconv.ParseInt(certificate.Subject.SerialNumber, 10, 64) // the first release wrote none
	return claim, isNode && slices.Contains(certificate.Subject.Organization, user.NodesGroup)
}

// GatewayTLS is for serving agents. It verifies all of a client's certificate but its
// dates, so that a node can renew one that ran out while it was off, or while a clock was wrong.
func (a *Authority) GatewayTLS() *tls.Config {
	settings := a.ServingTLSAs(func() []string { return []string{proto.ServerName} })
	settings.ClientAuth = tls.RequestClientCert
	settings.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return nil
		}
		shown := state.PeerCertificates[0]
		_, err := shown.Verify(x509.VerifyOptions{
			Roots: settings.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
			CurrentTime: slices.MaxFunc([]time.Time{shown.NotBefore, a.Certificate.NotBefore}, time.Time.Compare),
		})
		return err
	}
	return settings
}
