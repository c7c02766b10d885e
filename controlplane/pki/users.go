package pki

import (
	"crypto/x509"
	"errors"
	"time"
)

// IssueUser certifies the name and groups in an approved request, and nothing else that it asks for.
func (a *Authority) IssueUser(request *x509.CertificateRequest, lasts time.Duration) (certificatePEM []byte, err error) {
	template := leaf(request.Subject.CommonName, x509.ExtKeyUsageClientAuth, request.Subject.Organization...)
	if _, isNode := ClaimOf(template); isNode {
		return nil, errors.New("a node gets its certificate only by joining")
	}
	template.NotAfter = a.Now().Add(lasts)
	return sign(template, request.PublicKey, a.Certificate, a.key)
}
