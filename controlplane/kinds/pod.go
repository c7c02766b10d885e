package kinds

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubectl/pkg/util/qos"
	"k8s.io/utils/ptr"

	"coracle/controlplane/kinds/validation"
)

func preparePod(pod, old *corev1.Pod) {
	if old != nil {
		return
	}
	pod.Status = corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qos.ComputePodQOS(pod)}
	if len(pod.Spec.SchedulingGates) > 0 {
		pod.Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: metav1.Now(),
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	mergeLabelKeys(pod)
	adoptAppArmorAnnotations(pod)
}

// adoptAppArmorAnnotations copies the old way of naming a profile into the
// field, which is all that an agent reads. Validation refuses a malformed one.
func adoptAppArmorAnnotations(pod *corev1.Pod) {
	types := map[string]corev1.AppArmorProfileType{
		corev1.DeprecatedAppArmorBetaProfileRuntimeDefault: corev1.AppArmorProfileTypeRuntimeDefault,
		corev1.DeprecatedAppArmorBetaProfileNameUnconfined: corev1.AppArmorProfileTypeUnconfined,
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			name := pod.Annotations[corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix+containers[i].Name]
			if name == "" {
				continue
			}
			profile := &corev1.AppArmorProfile{Type: cmp.Or(types[name], corev1.AppArmorProfileType(name))}
			if local, ok := strings.CutPrefix(name, corev1.DeprecatedAppArmorBetaProfileNamePrefix); ok {
				profile = &corev1.AppArmorProfile{Type: corev1.AppArmorProfileTypeLocalhost, LocalhostProfile: &local}
			}
			security := cmp.Or(containers[i].SecurityContext, &corev1.SecurityContext{})
			security.AppArmorProfile = cmp.Or(security.AppArmorProfile, profile)
			containers[i].SecurityContext = security
		}
	}
}

// mergeLabelKeys turns matchLabelKeys and mismatchLabelKeys into plain
// selector terms, fixed at the values that the pod is created with.
func mergeLabelKeys(pod *corev1.Pod) {
	merge := func(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, keys []string) {
		for _, key := range keys {
			value, labelled := pod.Labels[key]
			term := metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}}
			if labelled && selector != nil && !slices.ContainsFunc(selector.MatchExpressions,
				func(other metav1.LabelSelectorRequirement) bool { return !differ(term, other) }) {
				selector.MatchExpressions = append(selector.MatchExpressions, term)
			}
		}
	}
	for _, constraint := range pod.Spec.TopologySpreadConstraints {
		merge(constraint.LabelSelector, metav1.LabelSelectorOpIn, constraint.MatchLabelKeys)
	}
	if pod.Spec.Affinity == nil {
		return
	}
	for _, affinity := range []*corev1.PodAffinity{pod.Spec.Affinity.PodAffinity, (*corev1.PodAffinity)(pod.Spec.Affinity.PodAntiAffinity)} {
		if affinity == nil {
			continue
		}
		terms := slices.Clone(affinity.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, weighted := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, weighted.PodAffinityTerm)
		}
		for _, term := range terms {
			merge(term.LabelSelector, metav1.LabelSelectorOpIn, term.MatchLabelKeys)
			merge(term.LabelSelector, metav1.LabelSelectorOpNotIn, term.MismatchLabelKeys)
		}
	}
}

func preparePodStatus(pod, old *corev1.Pod) {
	pod.Spec, pod.OwnerReferences = old.Spec, old.OwnerReferences
	pod.Status.QOSClass = cmp.Or(pod.Status.QOSClass, old.Status.QOSClass)
}

func prepareEphemeralContainers(pod, old *corev1.Pod) {
	containers, version, managers := pod.Spec.EphemeralContainers, pod.ResourceVersion, pod.ManagedFields
	pod.ObjectMeta, pod.Spec, pod.Status = old.ObjectMeta, old.Spec, old.Status
	pod.Spec.EphemeralContainers, pod.ResourceVersion, pod.ManagedFields = containers, version, managers
	if differ(containers, old.Spec.EphemeralContainers) {
		pod.Generation++
	}
}

// podGracePeriod gives no time to a pod that has nothing to stop.
func podGracePeriod(pod *corev1.Pod, asked *int64) int64 {
	if pod.Spec.NodeName == "" || pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return 0
	}
	seconds := ptr.Deref(cmp.Or(asked, pod.Spec.TerminationGracePeriodSeconds), 0)
	if seconds < 0 {
		return 1
	}
	return min(seconds, validation.MaxSeconds)
}
