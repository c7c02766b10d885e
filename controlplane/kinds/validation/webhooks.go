package validation

import (
	"fmt"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	hooks "k8s.io/apiserver/pkg/admission/plugin/webhook"
	"k8s.io/apiserver/pkg/util/webhook"
)

// ValidatingWebhooks checks a ValidatingWebhookConfiguration.
func ValidatingWebhooks(configuration, _ *registrationv1.ValidatingWebhookConfiguration) (errs field.ErrorList) {
	names := sets.Set[string]{}
	each(root(&errs).at("webhooks"), configuration.Webhooks, func(p place, h *registrationv1.ValidatingWebhook) {
		admissionWebhook(p, hooks.NewValidatingWebhookAccessor("", "", h), names)
	})
	return errs
}

// MutatingWebhooks checks a MutatingWebhookConfiguration.
func MutatingWebhooks(configuration, _ *registrationv1.MutatingWebhookConfiguration) (errs field.ErrorList) {
	names := sets.Set[string]{}
	each(root(&errs).at("webhooks"), configuration.Webhooks, func(p place, h *registrationv1.MutatingWebhook) {
		admissionWebhook(p, hooks.NewMutatingWebhookAccessor("", "", h), names)
		mayBeOneOf(p.at("reinvocationPolicy"), h.ReinvocationPolicy, registrationv1.IfNeededReinvocationPolicy, registrationv1.NeverReinvocationPolicy)
	})
	return errs
}

func admissionWebhook(p place, h hooks.WebhookAccessor, names sets.Set[string]) {
	p.add(forms.IsFullyQualifiedName(p.at("name").path, h.GetName())...)
	unique(p.at("name"), names, h.GetName())
	each(p.at("rules"), h.GetRules(), admissionRule)
	failurePolicy(p, h.GetFailurePolicy())
	matchPolicy(p, h.GetMatchPolicy())
	p.at("sideEffects").requiredIf(h.GetSideEffects() == nil, "must specify one of None, NoneOnDryRun")
	mayBeOneOf(p.at("sideEffects"), h.GetSideEffects(), registrationv1.SideEffectClassNone, registrationv1.SideEffectClassNoneOnDryRun)
	if seconds := h.GetTimeoutSeconds(); seconds != nil {
		p.at("timeoutSeconds").invalidIf(*seconds < 1 || *seconds > 30, *seconds, "the timeout value must be between 1 and 30 seconds")
	}
	p.at("namespaceSelector").selector(h.GetNamespaceSelector())
	p.at("objectSelector").selector(h.GetObjectSelector())
	reviewVersions(p.at("admissionReviewVersions"), h.GetAdmissionReviewVersions())
	webhookClient(p.at("clientConfig"), h.GetClientConfig())
	if conditions := h.GetMatchConditions(); len(conditions) > 0 {
		matchConditions(p.at("matchConditions"), conditions, cel.NewCompiler(celEnvironment()), false)
	}
}

func failurePolicy(p place, policy *registrationv1.FailurePolicyType) {
	mayBeOneOf(p.at("failurePolicy"), policy, registrationv1.Fail, registrationv1.Ignore)
}

func matchPolicy(p place, policy *registrationv1.MatchPolicyType) {
	mayBeOneOf(p.at("matchPolicy"), policy, registrationv1.Equivalent, registrationv1.Exact)
}

func reviewVersions(p place, versions []string) {
	if len(versions) == 0 {
		p.required("must specify one of v1, v1beta1")
		return
	}
	seen := sets.Set[string]{}
	each(p, versions, func(p place, version *string) {
		unique(p, seen, *version)
		p.is(*version, forms.IsDNS1035Label)
	})
	p.invalidIf(!seen.HasAny("v1", "v1beta1"), versions, "must include at least one of v1, v1beta1")
}

func webhookClient(p place, client registrationv1.WebhookClientConfig) {
	switch service := client.Service; {
	case (client.URL == nil) == (service == nil):
		p.required("exactly one of url or service is required")
	case service == nil:
		p.add(webhook.ValidateWebhookURL(p.at("url").path, *client.URL, true)...)
	default:
		p.add(webhook.ValidateWebhookService(p.at("service").path, service.Namespace, service.Name, service.Path, *service.Port)...)
	}
}

func admissionRule(p place, rule *registrationv1.RuleWithOperations) {
	allOrSome(p.at("operations"), rule.Operations, "operations")
	each(p.at("operations"), rule.Operations, func(p place, operation *registrationv1.OperationType) {
		oneOf(p, *operation, registrationv1.OperationAll, registrationv1.Connect, registrationv1.Create, registrationv1.Delete, registrationv1.Update)
	})
	allOrSome(p.at("apiGroups"), rule.APIGroups, "API groups")
	allOrSome(p.at("apiVersions"), rule.APIVersions, "API versions")
	each(p.at("apiVersions"), rule.APIVersions, func(p place, version *string) { p.present(*version) })
	ruleResources(p.at("resources"), rule.Resources)
	mayBeOneOf(p.at("scope"), rule.Scope, registrationv1.AllScopes, registrationv1.ClusterScope, registrationv1.NamespacedScope)
}

func allOrSome[S ~string](p place, values []S, what string) {
	p.requiredIf(len(values) == 0, "")
	p.invalidIf(len(values) > 1 && slices.Contains(values, "*"), values, "if '*' is present, must not specify other "+what)
}

// ruleResources refuses a resource that a wildcard beside it already covers.
func ruleResources(p place, resources []string) {
	p.requiredIf(len(resources) == 0, "")
	listed, earlier := sets.New(resources...), sets.Set[string]{}
	each(p, resources, func(p place, name *string) {
		wildcards := []string{"*/*"}
		if resource, subresource, has := strings.Cut(*name, "/"); has {
			for _, wildcard := range []string{resource + "/*", "*/" + subresource} {
				if earlier.Has(wildcard) {
					wildcards = append(wildcards, wildcard)
				}
			}
		} else {
			wildcards = append(wildcards, "*")
		}
		for _, wildcard := range wildcards {
			p.invalidIf(*name != wildcard && listed.Has(wildcard), *name, fmt.Sprintf("if '%s' is present, must not specify %s", wildcard, *name))
		}
		p.present(*name)
		earlier.Insert(*name)
	})
}
