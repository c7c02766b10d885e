package chain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	apiadmission "k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"coracle/controlplane/kinds/signingrequest"
)

// checkSigning takes the right to approve or sign for a request's signer, and
// refuses to ask the cluster for a certificate that no binding could take back.
func (c *Chain) checkSigning(ctx context.Context, a apiadmission.Attributes) error {
	request, isRequest := a.GetObject().(*certificatesv1.CertificateSigningRequest)
	if !isRequest {
		return nil
	}
	signer := request.Spec.SignerName
	verb, guarded := map[string]string{"approval": "approve", "status": "sign"}[a.GetSubresource()]
	if !guarded {
		asked, err := signingrequest.Parse(request)
		if err == nil && signer == certificatesv1.KubeAPIServerClientSignerName && slices.Contains(asked.Subject.Organization, user.SystemPrivilegedGroup) {
			return apiadmission.NewForbidden(a, errors.New("use of "+signer+" signer with system:masters group is not allowed"))
		}
		return nil
	}
	domain, _, _ := strings.Cut(signer, "/")
	for _, name := range []string{signer, domain + "/*"} {
		if decision, _, _ := c.config.Rights.Authorize(ctx, authorizer.AttributesRecord{
			User: a.GetUserInfo(), Verb: verb, APIGroup: certificatesv1.GroupName, Resource: "signers", Name: name, ResourceRequest: true,
		}); decision == authorizer.DecisionAllow {
			return nil
		}
	}
	return apiadmission.NewForbidden(a, fmt.Errorf("user not permitted to %s requests with signerName %q", verb, signer))
}
