package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/qos"
)

// covers reports whether an object is in all of a quota's scopes.
func covers(quota *corev1.ResourceQuota, object any) bool {
	var terms []corev1.ScopedResourceSelectorRequirement
	if selector := quota.Spec.ScopeSelector; selector != nil {
		terms = slices.Clip(selector.MatchExpressions)
	}
	for _, scope := range quota.Spec.Scopes {
		terms = append(terms, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	return !slices.ContainsFunc(terms, func(term corev1.ScopedResourceSelectorRequirement) bool { return !inScope(term, object) })
}

func inScope(term corev1.ScopedResourceSelectorRequirement, object any) bool {
	pod, isPod := object.(*corev1.Pod)
	if !isPod {
		// No claim has a VolumeAttributesClass.
		_, isClaim := object.(*corev1.PersistentVolumeClaim)
		return isClaim && term.ScopeName == corev1.ResourceQuotaScopeVolumeAttributesClass && selectsClass(term, "")
	}
	switch term.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (term.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		return (qos.GetPodQOS(pod) == corev1.PodQOSBestEffort) == (term.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		return selectsClass(term, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		affinity := pod.Spec.Affinity
		return affinity != nil && (crossesNamespaces(affinity.PodAffinity) || crossesNamespaces((*corev1.PodAffinity)(affinity.PodAntiAffinity)))
	}
	return false
}

func selectsClass(term corev1.ScopedResourceSelectorRequirement, class string) bool {
	if term.Operator == corev1.ScopeSelectorOpIn || term.Operator == corev1.ScopeSelectorOpNotIn {
		return (class != "" && slices.Contains(term.Values, class)) == (term.Operator == corev1.ScopeSelectorOpIn)
	}
	return (class != "") == (term.Operator == corev1.ScopeSelectorOpExists)
}

func crossesNamespaces(affinity *corev1.PodAffinity) bool {
	crosses := func(term corev1.PodAffinityTerm) bool {
		return len(term.Namespaces) > 0 || term.NamespaceSelector != nil
	}
	return affinity != nil && (slices.ContainsFunc(affinity.RequiredDuringSchedulingIgnoredDuringExecution, crosses) ||
		slices.ContainsFunc(affinity.PreferredDuringSchedulingIgnoredDuringExecution,
			func(weighted corev1.WeightedPodAffinityTerm) bool { return crosses(weighted.PodAffinityTerm) }))
}
