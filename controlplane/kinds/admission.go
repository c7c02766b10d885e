package kinds

import (
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

// admissionKinds returns the kinds that govern the writes of others.
func admissionKinds() []*Kind {
	type (
		mutating   = *registrationv1.MutatingWebhookConfiguration
		validating = *registrationv1.ValidatingWebhookConfiguration
		policy     = *registrationv1.ValidatingAdmissionPolicy
		binding    = *registrationv1.ValidatingAdmissionPolicyBinding
	)
	registrations := group(registrationv1.SchemeGroupVersion,
		declaration[mutating]{
			resource: "mutatingwebhookconfigurations", list: &registrationv1.MutatingWebhookConfigurationList{}, clusterWide: true,
			generation: func(c, old mutating) bool { return differ(c.Webhooks, old.Webhooks) },
			defaults:   defaults.MutatingWebhooks, validate: validation.MutatingWebhooks,
			table: tables.Webhooks(func(c mutating) int { return len(c.Webhooks) }),
		},
		declaration[validating]{
			resource: "validatingwebhookconfigurations", list: &registrationv1.ValidatingWebhookConfigurationList{}, clusterWide: true,
			generation: func(c, old validating) bool { return differ(c.Webhooks, old.Webhooks) },
			defaults:   defaults.ValidatingWebhooks, validate: validation.ValidatingWebhooks,
			table: tables.Webhooks(func(c validating) int { return len(c.Webhooks) }),
		},
		declaration[policy]{
			resource: "validatingadmissionpolicies", list: &registrationv1.ValidatingAdmissionPolicyList{}, clusterWide: true,
			generation: specChanged[policy], defaults: defaults.AdmissionPolicy, validate: validation.AdmissionPolicy,
			table: tables.AdmissionPolicies(),
		},
		declaration[binding]{
			resource: "validatingadmissionpolicybindings", list: &registrationv1.ValidatingAdmissionPolicyBindingList{}, clusterWide: true,
			generation: specChanged[binding], defaults: defaults.AdmissionPolicyBinding, validate: validation.AdmissionPolicyBinding,
			table: tables.AdmissionPolicyBindings(),
		},
	)
	for _, kind := range registrations {
		kind.Categories = []string{"api-extensions"}
	}
	return slices.Concat(registrations, group(corev1.SchemeGroupVersion,
		declaration[*corev1.LimitRange]{
			resource: "limitranges", list: &corev1.LimitRangeList{}, short: "limits",
			habits:   Habits{CreatedByUpdate: true},
			defaults: defaults.LimitRange, validate: validation.LimitRange, table: tables.Roles[*corev1.LimitRange](),
		},
		declaration[*corev1.ResourceQuota]{
			resource: "resourcequotas", list: &corev1.ResourceQuotaList{}, short: "quota",
			habits:   Habits{ReturnedOnDelete: true},
			defaults: defaults.ResourceQuota, validate: validation.ResourceQuota, table: tables.ResourceQuotas(),
		},
	))
}
