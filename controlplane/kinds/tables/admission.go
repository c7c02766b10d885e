package tables

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Webhooks is the table of both kinds of webhook configuration.
func Webhooks[T metav1.Object](count func(T) int) Table[T] { return aged(number("Webhooks", count)) }

// AdmissionPolicies is the table of ValidatingAdmissionPolicies.
func AdmissionPolicies() Table[*registrationv1.ValidatingAdmissionPolicy] {
	type policy = *registrationv1.ValidatingAdmissionPolicy
	return aged(
		number("Validations", func(p policy) int { return len(p.Spec.Validations) }),
		text("ParamKind", func(p policy) string {
			if kind := p.Spec.ParamKind; kind != nil {
				return kind.APIVersion + "/" + kind.Kind
			}
			return unset
		}),
	)
}

// AdmissionPolicyBindings is the table of ValidatingAdmissionPolicyBindings.
func AdmissionPolicyBindings() Table[*registrationv1.ValidatingAdmissionPolicyBinding] {
	type binding = *registrationv1.ValidatingAdmissionPolicyBinding
	return aged(
		text("PolicyName", func(b binding) string { return b.Spec.PolicyName }),
		text("ParamRef", func(b binding) string {
			switch ref := b.Spec.ParamRef; {
			case ref == nil:
				return unset
			case ref.Name == "":
				return metav1.FormatLabelSelector(ref.Selector)
			case ref.Namespace == "":
				return path.Join("*", ref.Name)
			default:
				return path.Join(ref.Namespace, ref.Name)
			}
		}),
	)
}

// ResourceQuotas is the table of ResourceQuotas.
func ResourceQuotas() Table[*corev1.ResourceQuota] {
	usage := func(heading string, limits bool) Column[*corev1.ResourceQuota] {
		return text(heading, func(quota *corev1.ResourceQuota) string {
			var parts []string
			for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
				if used, hard := quota.Status.Used[name], quota.Status.Hard[name]; strings.HasPrefix(string(name), "limits.") == limits {
					parts = append(parts, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
				}
			}
			return strings.Join(parts, ", ")
		})
	}
	return aged(usage("Request", false), usage("Limit", true))
}
