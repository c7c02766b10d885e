package validation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	forms "k8s.io/apimachinery/pkg/util/validation"
)

// The fields of a pod that the downward API offers, besides one label or annotation.
var (
	envFields = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	fileFields = []string{"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"}

	cpuDivisors  = []string{"1m", "1"}
	sizeDivisors = []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
)

func envVar(p place, variable *corev1.EnvVar) {
	p.at("name").needs(variable.Name, forms.IsRelaxedEnvVarName)
	from := variable.ValueFrom
	if from == nil {
		return
	}
	p = p.at("valueFrom")
	p.invalidIf(variable.Value != "", "", "may not be specified when `value` is not empty")
	p.exactlyOne("source of the value", from.FieldRef != nil, from.ResourceFieldRef != nil,
		from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.FileKeyRef != nil)
	if from.FieldRef != nil {
		podField(p.at("fieldRef"), from.FieldRef, envFields)
	}
	ifSet(p.at("resourceFieldRef"), from.ResourceFieldRef, resourceField)
	if ref := from.ConfigMapKeyRef; ref != nil {
		keyReference(p.at("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		keyReference(p.at("secretKeyRef"), ref.Name, ref.Key)
	}
}

func keyReference(p place, name, key string) {
	p.at("name").is(name, dnsName)
	p.at("key").needs(key, forms.IsConfigMapKey)
}

func envSource(p place, source *corev1.EnvFromSource) {
	p.at("prefix").mayBe(source.Prefix, forms.IsRelaxedEnvVarName)
	p.exactlyOne("`configMapRef` or `secretRef`", source.ConfigMapRef != nil, source.SecretRef != nil)
	if source.ConfigMapRef != nil {
		p.at("configMapRef", "name").needs(source.ConfigMapRef.Name, dnsName)
	}
	if source.SecretRef != nil {
		p.at("secretRef", "name").needs(source.SecretRef.Name, dnsName)
	}
}

func podField(p place, selector *corev1.ObjectFieldSelector, offered []string) {
	oneOf(p.at("apiVersion"), selector.APIVersion, "v1")
	name, subscript, _ := strings.Cut(selector.FieldPath, "['")
	key, closed := strings.CutSuffix(subscript, "']")
	switch {
	case closed && name == "metadata.labels":
		p.is(key, labelKey)
	case closed && name == "metadata.annotations":
		p.is(strings.ToLower(key), labelKey)
	default:
		oneOf(p.at("fieldPath"), selector.FieldPath, offered...)
	}
}

func resourceField(p place, selector *corev1.ResourceFieldSelector) {
	if !strings.HasPrefix(selector.Resource, "limits.hugepages-") && !strings.HasPrefix(selector.Resource, "requests.hugepages-") {
		oneOf(p.at("resource"), selector.Resource,
			"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory")
	}
	divisors := sizeDivisors
	if strings.HasSuffix(selector.Resource, ".cpu") {
		divisors = cpuDivisors
	}
	if divisor := selector.Divisor; !divisor.IsZero() && !slices.Contains(divisors, divisor.String()) {
		p.at("divisor").invalid(divisor.String(), "must be one of "+strings.Join(divisors, ", ")+" for "+selector.Resource)
	}
}
