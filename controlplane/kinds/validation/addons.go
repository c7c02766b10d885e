package validation

import (
	"bytes"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/util/cert"

	"coracle/controlplane/kinds/signingrequest"
)

// RuntimeClass checks a RuntimeClass.
func RuntimeClass(class, old *nodev1.RuntimeClass) (errs field.ErrorList) {
	p := root(&errs)
	p.at("handler").needs(class.Handler, dnsLabel)
	if old != nil {
		p.at("handler").immutable(class.Handler, old.Handler)
	}
	ifSet(p.at("overhead", "podFixed"), class.Overhead, func(p place, overhead *nodev1.Overhead) { resourceList(p, overhead.PodFixed) })
	ifSet(p.at("scheduling"), class.Scheduling, func(p place, scheduling *nodev1.Scheduling) {
		p.at("nodeSelector").labels(scheduling.NodeSelector)
		each(p.at("tolerations"), scheduling.Tolerations, toleration)
	})
	return errs
}

// CSIDriver checks a CSIDriver's choices.
func CSIDriver(driver, _ *storagev1.CSIDriver) (errs field.ErrorList) {
	p := root(&errs).at("spec")
	mayBeOneOf(p.at("fsGroupPolicy"), driver.Spec.FSGroupPolicy,
		storagev1.FileFSGroupPolicy, storagev1.NoneFSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
	each(p.at("volumeLifecycleModes"), driver.Spec.VolumeLifecycleModes, func(p place, mode *storagev1.VolumeLifecycleMode) {
		oneOf(p, *mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	})
	return errs
}

// FlowSchema checks a FlowSchema's level and precedence.
func FlowSchema(schema, _ *flowcontrolv1.FlowSchema) (errs field.ErrorList) {
	p := root(&errs).at("spec")
	p.at("priorityLevelConfiguration", "name").needs(schema.Spec.PriorityLevelConfiguration.Name, dnsName)
	between(p.at("matchingPrecedence"), &schema.Spec.MatchingPrecedence, 1, flowcontrolv1.FlowSchemaMaxMatchingPrecedence)
	return errs
}

// PriorityLevel checks a PriorityLevelConfiguration's type.
func PriorityLevel(level, _ *flowcontrolv1.PriorityLevelConfiguration) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &level.Spec
	oneOf(p.at("type"), spec.Type, flowcontrolv1.PriorityLevelEnablementExempt, flowcontrolv1.PriorityLevelEnablementLimited)
	p.at("limited").requiredIf(spec.Type == flowcontrolv1.PriorityLevelEnablementLimited && spec.Limited == nil, "must not be empty when type is Limited")
	return errs
}

// SigningRequest checks a new CertificateSigningRequest. Its spec never changes.
func SigningRequest(request, old *certificatesv1.CertificateSigningRequest) (errs field.ErrorList) {
	if old != nil {
		return nil
	}
	p, spec := root(&errs).at("spec"), &request.Spec
	if _, err := signingrequest.Parse(request); err != nil {
		p.at("request").invalid(field.OmitValueType{}, err.Error())
	}
	if domain, path, _ := strings.Cut(spec.SignerName, "/"); p.at("signerName").present(spec.SignerName) {
		p.at("signerName").invalidIf(path == "" || !strings.Contains(domain, ".") || len(dnsName(domain)) > 0, spec.SignerName,
			"must be a fully qualified domain and path of the form 'example.com/signer-name'")
	}
	p.at("usages").requiredIf(len(spec.Usages) == 0, "")
	usages := sets.Set[certificatesv1.KeyUsage]{}
	each(p.at("usages"), spec.Usages, func(p place, usage *certificatesv1.KeyUsage) { unique(p, usages, *usage) })
	atLeast(p.at("expirationSeconds"), spec.ExpirationSeconds, 600)
	return errs
}

// SigningStatus checks that a request has one verdict, and loses neither that nor its certificate.
func SigningStatus(request, old *certificatesv1.CertificateSigningRequest) (errs field.ErrorList) {
	p, status := root(&errs).at("status"), &request.Status
	types := sets.Set[certificatesv1.RequestConditionType]{}
	final := sets.New(certificatesv1.CertificateApproved, certificatesv1.CertificateDenied, certificatesv1.CertificateFailed)
	each(p.at("conditions"), status.Conditions, func(p place, c *certificatesv1.CertificateSigningRequestCondition) {
		unique(p.at("type"), types, c.Type)
		if p.at("type").present(string(c.Type)) && final.Has(c.Type) {
			oneOf(p.at("status"), c.Status, corev1.ConditionTrue)
		}
	})
	p.at("conditions").forbiddenIf(types.HasAll(certificatesv1.CertificateApproved, certificatesv1.CertificateDenied), "Approved and Denied conditions are mutually exclusive")
	for _, c := range old.Status.Conditions {
		p.at("conditions").forbiddenIf(final.Has(c.Type) && !types.Has(c.Type), "updates may not remove a condition of type "+string(c.Type))
	}
	if !bytes.Equal(status.Certificate, old.Status.Certificate) {
		_, err := cert.ParseCertsPEM(status.Certificate)
		p.at("certificate").forbiddenIf(len(old.Status.Certificate) > 0, "updates may not modify existing certificate content")
		p.at("certificate").invalidIf(err != nil, field.OmitValueType{}, "must contain at least one CERTIFICATE PEM block")
	}
	return errs
}
