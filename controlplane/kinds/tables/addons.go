package tables

import (
	"cmp"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
)

// RuntimeClasses is the table of RuntimeClasses.
func RuntimeClasses() Table[*nodev1.RuntimeClass] {
	return aged(text("Handler", func(class *nodev1.RuntimeClass) string { return class.Handler }))
}

// CSIDrivers is the table of CSIDrivers.
func CSIDrivers() Table[*storagev1.CSIDriver] {
	type driver = *storagev1.CSIDriver
	return aged(
		flag("AttachRequired", func(d driver) bool { return ptr.Deref(d.Spec.AttachRequired, true) }),
		flag("PodInfoOnMount", func(d driver) bool { return ptr.Deref(d.Spec.PodInfoOnMount, false) }),
		flag("StorageCapacity", func(d driver) bool { return ptr.Deref(d.Spec.StorageCapacity, false) }),
		text("TokenRequests", func(d driver) string {
			return cmp.Or(joined(d.Spec.TokenRequests, func(r storagev1.TokenRequest) string { return r.Audience }), unset)
		}),
		flag("RequiresRepublish", func(d driver) bool { return ptr.Deref(d.Spec.RequiresRepublish, false) }),
		text("Modes", func(d driver) string {
			return joined(d.Spec.VolumeLifecycleModes, func(mode storagev1.VolumeLifecycleMode) string { return string(mode) })
		}),
	)
}

// FlowSchemas is the table of FlowSchemas.
func FlowSchemas() Table[*flowcontrolv1.FlowSchema] {
	type schema = *flowcontrolv1.FlowSchema
	return aged(
		text("PriorityLevel", func(s schema) string { return s.Spec.PriorityLevelConfiguration.Name }),
		number("MatchingPrecedence", func(s schema) int32 { return s.Spec.MatchingPrecedence }),
		text("DistinguisherMethod", func(s schema) string {
			return orNone(string(ptr.Deref(s.Spec.DistinguisherMethod, flowcontrolv1.FlowDistinguisherMethod{}).Type))
		}),
	)
}

// PriorityLevels is the table of PriorityLevelConfigurations.
func PriorityLevels() Table[*flowcontrolv1.PriorityLevelConfiguration] {
	return aged(text("Type", func(level *flowcontrolv1.PriorityLevelConfiguration) string { return string(level.Spec.Type) }))
}

// SigningRequests is the table of CertificateSigningRequests.
func SigningRequests() Table[*certificatesv1.CertificateSigningRequest] {
	type request = *certificatesv1.CertificateSigningRequest
	return aged[request]().with(
		text("SignerName", func(r request) string { return r.Spec.SignerName }),
		text("Requestor", func(r request) string { return r.Spec.Username }),
		text("RequestedDuration", func(r request) string {
			if seconds := r.Spec.ExpirationSeconds; seconds != nil {
				return duration.HumanDuration(time.Duration(*seconds) * time.Second)
			}
			return none
		}),
		text("Condition", func(r request) string {
			var states []string
			for _, condition := range r.Status.Conditions {
				states = append(states, string(condition.Type))
			}
			if len(r.Status.Certificate) > 0 {
				states = append(states, "Issued")
			}
			return cmp.Or(strings.Join(states, ","), "Pending")
		}),
	)
}
