package signer_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"coracle/controlplane/controllers/signer"
	"coracle/controlplane/pki"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/must"
)

func TestSigning(t *testing.T) {
	authority := must.Get(pki.Open(t.TempDir()))
	answer := func(subject pkix.Name, verdict certificatesv1.RequestConditionType) (status certificatesv1.CertificateSigningRequestStatus) {
		request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: "r", CreationTimestamp: metav1.Now()}}
		request.Spec = certificatesv1.CertificateSigningRequestSpec{
			Request: must.Get(cert.MakeCSR(authority.TokenKey, &subject, []string{"a.example.com"}, nil)), ExpirationSeconds: new(int32(600)),
			SignerName: certificatesv1.KubeAPIServerClientSignerName, Usages: []certificatesv1.KeyUsage{certificatesv1.UsageClientAuth},
		}
		request.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{Type: verdict}}
		pass := plan.Pass{View: view.Of(request), Subject: view.KeyOf(request), Now: time.Now()}
		for _, write := range signer.Controller(authority.IssueUser).Plan(pass).Writes {
			status = write.Object.(*certificatesv1.CertificateSigningRequest).Status
		}
		return status
	}
	ann := pkix.Name{CommonName: "ann", Organization: []string{"lab"}}
	issued := must.Get(cert.ParseCertsPEM(answer(ann, certificatesv1.CertificateApproved).Certificate))[0]
	must.Get(issued.Verify(x509.VerifyOptions{Roots: authority.Pool(), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}))
	if issued.Subject.String() != ann.String() || len(issued.DNSNames) > 0 || time.Until(issued.NotAfter) > 10*time.Minute {
		t.Errorf("got a certificate of %s and %v until %s", issued.Subject, issued.DNSNames, issued.NotAfter)
	}
	if answer(ann, certificatesv1.CertificateDenied).Certificate != nil {
		t.Error("a denied request was signed")
	}
	node := answer(pkix.Name{CommonName: "system:node:a", Organization: []string{"system:nodes"}}, certificatesv1.CertificateApproved)
	if node.Certificate != nil || node.Conditions[1].Type != certificatesv1.CertificateFailed {
		t.Errorf("a node's request got %+v", node)
	}
}
