package kinds

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

type signingRequest = *certificatesv1.CertificateSigningRequest

// addOnKinds returns cluster-wide kinds that charts and tutorials bring along.
func addOnKinds() []*Kind {
	return []*Kind{
		declaration[*nodev1.RuntimeClass]{
			resource: "runtimeclasses", list: &nodev1.RuntimeClassList{}, clusterWide: true,
			defaults: defaults.RuntimeClass, validate: validation.RuntimeClass, table: tables.RuntimeClasses(),
		}.kind(nodev1.SchemeGroupVersion),
		declaration[*storagev1.CSIDriver]{
			resource: "csidrivers", list: &storagev1.CSIDriverList{}, clusterWide: true,
			defaults: defaults.CSIDriver, validate: validation.CSIDriver, table: tables.CSIDrivers(),
		}.kind(storagev1.SchemeGroupVersion),
		declaration[*flowcontrolv1.FlowSchema]{
			resource: "flowschemas", list: &flowcontrolv1.FlowSchemaList{}, clusterWide: true, generation: specChanged[*flowcontrolv1.FlowSchema],
			defaults: defaults.FlowSchema, validate: validation.FlowSchema, table: tables.FlowSchemas(),
		}.kind(flowcontrolv1.SchemeGroupVersion),
		declaration[*flowcontrolv1.PriorityLevelConfiguration]{
			resource: "prioritylevelconfigurations", list: &flowcontrolv1.PriorityLevelConfigurationList{}, clusterWide: true,
			generation: specChanged[*flowcontrolv1.PriorityLevelConfiguration],
			defaults:   defaults.PriorityLevel, validate: validation.PriorityLevel, table: tables.PriorityLevels(),
		}.kind(flowcontrolv1.SchemeGroupVersion),
		declaration[signingRequest]{
			resource: "certificatesigningrequests", list: &certificatesv1.CertificateSigningRequestList{}, short: "csr", clusterWide: true,
			names: validation.PathSegmentName, prepare: prepareSigningRequest, validate: validation.SigningRequest,
			subresources: map[string]subresource[signingRequest]{
				"status":   {prepare: prepareSigningStatus, validate: validation.SigningStatus},
				"approval": {prepare: prepareApproval, validate: validation.SigningStatus},
			},
			fields: func(r signingRequest) fields.Set { return fields.Set{"spec.signerName": r.Spec.SignerName} },
			table:  tables.SigningRequests(),
		}.kind(certificatesv1.SchemeGroupVersion),
	}
}

func prepareSigningRequest(request, old signingRequest) {
	if old != nil {
		request.Spec = old.Spec
	}
}

// prepareSigningStatus leaves the verdict to those who may write the approval.
func prepareSigningStatus(request, old signingRequest) {
	type condition = certificatesv1.CertificateSigningRequestCondition
	isVerdict := func(c condition) bool {
		return c.Type == certificatesv1.CertificateApproved || c.Type == certificatesv1.CertificateDenied
	}
	verdicts := slices.DeleteFunc(slices.Clone(old.Status.Conditions), func(c condition) bool { return !isVerdict(c) })
	request.Spec, request.Status.Conditions = old.Spec, append(verdicts, slices.DeleteFunc(request.Status.Conditions, isVerdict)...)
	stampConditions(request)
}

func prepareApproval(request, old signingRequest) {
	request.Spec, request.Status.Certificate = old.Spec, old.Status.Certificate
	stampConditions(request)
}

func stampConditions(request signingRequest) {
	for i := range request.Status.Conditions {
		c := &request.Status.Conditions[i]
		for _, at := range []*metav1.Time{&c.LastUpdateTime, &c.LastTransitionTime} {
			if at.IsZero() {
				*at = metav1.Now()
			}
		}
	}
}
