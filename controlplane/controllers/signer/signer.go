// Package signer issues the client certificates that approved CertificateSigningRequests
// ask the cluster for, and deletes old requests. Other signers' requests are left to them.
package signer

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/controlplane/kinds/signingrequest"
	"coracle/controlplane/plan"
)

const (
	longestLife = 365 * 24 * time.Hour
	// kept is how long a request stays after its last condition, or without any.
	kept = 24 * time.Hour
)

type request = *certificatesv1.CertificateSigningRequest

// Issue signs a client certificate.
type Issue func(request *x509.CertificateRequest, lasts time.Duration) (certificatePEM []byte, err error)

// Controller returns the controller.
func Controller(issue Issue) plan.Controller { return plan.For("certificate-controller", issue.plan) }

func (issue Issue) plan(pass plan.Pass, stored request) (p plan.Plan) {
	conditions, touched := sets.Set[certificatesv1.RequestConditionType]{}, []time.Time{stored.CreationTimestamp.Time}
	for _, c := range stored.Status.Conditions {
		conditions.Insert(c.Type)
		touched = append(touched, c.LastUpdateTime.Time)
	}
	due := conditions.Has(certificatesv1.CertificateApproved) && !conditions.Has(certificatesv1.CertificateFailed) && len(stored.Status.Certificate) == 0
	switch expiry := slices.MaxFunc(touched, time.Time.Compare).Add(kept); {
	case due && strings.HasPrefix(stored.Spec.SignerName, "kubernetes.io/"):
		p.Do(plan.UpdateStatus, issue.answer(stored.DeepCopy()))
	case pass.Now.Before(expiry):
		p.Recheck = expiry
	case stored.DeletionTimestamp == nil:
		p.Do(plan.Delete, stored)
	}
	return p
}

func (issue Issue) answer(r request) request {
	var err error
	if r.Status.Certificate, err = issue.sign(r); err != nil {
		r.Status.Conditions = append(r.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateFailed, Status: corev1.ConditionTrue, Reason: "SignerValidationFailure", Message: err.Error(),
		})
	}
	return r
}

func (issue Issue) sign(r request) ([]byte, error) {
	if r.Spec.SignerName != certificatesv1.KubeAPIServerClientSignerName {
		return nil, fmt.Errorf("the only signer that Coracle has is %s", certificatesv1.KubeAPIServerClientSignerName)
	}
	usages := sets.New(r.Spec.Usages...).Delete(certificatesv1.UsageDigitalSignature, certificatesv1.UsageKeyEncipherment)
	if !usages.Equal(sets.New(certificatesv1.UsageClientAuth)) {
		return nil, errors.New(`spec.usages must hold "client auth", and besides it only "digital signature" and "key encipherment"`)
	}
	asked, err := signingrequest.Parse(r)
	if err != nil {
		return nil, err
	}
	lasts := longestLife
	if seconds := r.Spec.ExpirationSeconds; seconds != nil {
		lasts = min(lasts, time.Duration(*seconds)*time.Second)
	}
	return issue(asked, lasts)
}
