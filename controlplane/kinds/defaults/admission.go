package defaults

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const webhookSeconds = 10

// ValidatingWebhooks makes each webhook match broadly and fail closed.
func ValidatingWebhooks(configuration *registrationv1.ValidatingWebhookConfiguration) {
	for i := range configuration.Webhooks {
		h := &configuration.Webhooks[i]
		matching(&h.MatchPolicy, &h.NamespaceSelector, &h.ObjectSelector)
		calling(&h.FailurePolicy, &h.TimeoutSeconds, h.ClientConfig.Service, h.Rules)
	}
}

// MutatingWebhooks also has each webhook called only once.
func MutatingWebhooks(configuration *registrationv1.MutatingWebhookConfiguration) {
	for i := range configuration.Webhooks {
		h := &configuration.Webhooks[i]
		matching(&h.MatchPolicy, &h.NamespaceSelector, &h.ObjectSelector)
		calling(&h.FailurePolicy, &h.TimeoutSeconds, h.ClientConfig.Service, h.Rules)
		pointer(&h.ReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
	}
}

func matching(policy **registrationv1.MatchPolicyType, namespaces, objects **metav1.LabelSelector) {
	pointer(policy, registrationv1.Equivalent)
	pointer(namespaces, metav1.LabelSelector{})
	pointer(objects, metav1.LabelSelector{})
}

func calling(failure **registrationv1.FailurePolicyType, seconds **int32, service *registrationv1.ServiceReference, rules []registrationv1.RuleWithOperations) {
	pointer(failure, registrationv1.Fail)
	pointer(seconds, webhookSeconds)
	if service != nil {
		pointer(&service.Port, 443)
	}
	for i := range rules {
		pointer(&rules[i].Scope, registrationv1.AllScopes)
	}
}

// AdmissionPolicy makes a policy match broadly and fail closed.
func AdmissionPolicy(policy *registrationv1.ValidatingAdmissionPolicy) {
	pointer(&policy.Spec.FailurePolicy, registrationv1.Fail)
	matchResources(policy.Spec.MatchConstraints)
}

// AdmissionPolicyBinding makes a binding match broadly.
func AdmissionPolicyBinding(binding *registrationv1.ValidatingAdmissionPolicyBinding) {
	matchResources(binding.Spec.MatchResources)
}

func matchResources(match *registrationv1.MatchResources) {
	if match == nil {
		return
	}
	matching(&match.MatchPolicy, &match.NamespaceSelector, &match.ObjectSelector)
	for _, rules := range [][]registrationv1.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range rules {
			pointer(&rules[i].Scope, registrationv1.AllScopes)
		}
	}
}

// LimitRange derives a container's default limit from its maximum, and its default
// request from that limit or else from its minimum.
func LimitRange(limits *corev1.LimitRange) {
	for i := range limits.Spec.Limits {
		item := &limits.Spec.Limits[i]
		roundUp(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
		if item.Type == corev1.LimitTypeContainer {
			FillResources(&item.Default, item.Max)
			FillResources(&item.DefaultRequest, item.Default)
			FillResources(&item.DefaultRequest, item.Min)
		}
	}
}

// FillResources copies the amounts that a list lacks, and returns their names.
func FillResources(list *corev1.ResourceList, from corev1.ResourceList) (filled []string) {
	for name, amount := range from {
		if _, has := (*list)[name]; has {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name], filled = amount.DeepCopy(), append(filled, string(name))
	}
	return filled
}

// ResourceQuota rounds a quota's amounts.
func ResourceQuota(quota *corev1.ResourceQuota) {
	roundUp(quota.Spec.Hard, quota.Status.Hard, quota.Status.Used)
}
