package compat

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	nodev1 "k8s.io/api/node/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// HasHandler reports whether a class names the nodes' one runtime.
func HasHandler(class *nodev1.RuntimeClass) bool {
	return class.Handler == "runc" || class.Handler == "crun"
}

func addOnRules() []*rule {
	return []*rule{
		warn("each node has one runtime, runc or crun, so a pod of this class is refused",
			setTo("handler", "any other", func(class *nodev1.RuntimeClass) bool { return !HasHandler(class) })),
		warn("there are no CSI volumes", set[storagev1.CSIDriver]("spec")),
		warn("requests are not queued by priority; all share one limit",
			set[flowcontrolv1.FlowSchema]("spec"), set[flowcontrolv1.PriorityLevelConfiguration]("spec")),
		warn("there is no audit log",
			set[registrationv1.ValidatingAdmissionPolicySpec]("auditAnnotations"),
			setTo("validationActions", "`Audit`", func(s *registrationv1.ValidatingAdmissionPolicyBindingSpec) bool {
				return slices.Contains(s.ValidationActions, registrationv1.Audit)
			})),
	}
}
