package daemonset

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"coracle/controlplane/controllers/pinning"
	"coracle/controlplane/controllers/podset"
)

// daemonTemplate returns the set's template with the tolerations that every daemon gets.
func daemonTemplate(set *appsv1.DaemonSet) *corev1.PodTemplateSpec {
	template := set.Spec.Template
	template.Spec.Tolerations = slices.Clone(template.Spec.Tolerations)
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect}
			others := slices.DeleteFunc(template.Spec.Tolerations, func(own corev1.Toleration) bool { return own.MatchToleration(&toleration) })
			template.Spec.Tolerations = append(others, toleration)
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if template.Spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return &template
}

// fit says whether a node should get a new pod, and whether it may keep one that it has.
type fit struct{ mayStart, mayStay bool }

func fitter(template *corev1.PodTemplateSpec) func(*corev1.Node) fit {
	spec := &template.Spec
	affinity := nodeaffinity.GetRequiredNodeAffinity(&corev1.Pod{Spec: *spec})
	return func(node *corev1.Node) fit {
		repels := func(effect corev1.TaintEffect) bool {
			return slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
				return taint.Effect == effect && !schedulinghelpers.TolerationsTolerateTaint(klog.Logger{}, spec.Tolerations, &taint, false)
			})
		}
		matches, _ := affinity.Match(node) // a term that does not parse matches nothing
		mayStay := matches && (spec.NodeName == "" || spec.NodeName == node.Name) && !repels(corev1.TaintEffectNoExecute)
		return fit{mayStart: mayStay && !repels(corev1.TaintEffectNoSchedule), mayStay: mayStay}
	}
}

// newPod returns a pod that only the node suits. The scheduler still checks that it has room.
func (f *fleet) newPod(node string) *corev1.Pod {
	pod := pinning.Pin(podset.New(f.set, f.template), f.set, f.latest)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, hashLabel, f.latest.Labels[hashLabel])
	if generation, noted := f.set.Annotations[appsv1.DeprecatedTemplateGeneration]; noted {
		pod.Labels["pod-template-generation"] = generation
	}
	if pod.Spec.Affinity == nil {
		pod.Spec.Affinity = &corev1.Affinity{}
	}
	if pod.Spec.Affinity.NodeAffinity == nil {
		pod.Spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}
	return pod
}

// nodeOf returns the node that a pod is on or is pinned to, if any.
func nodeOf(pod *corev1.Pod) string {
	affinity := pod.Spec.Affinity
	if pod.Spec.NodeName != "" || affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return pod.Spec.NodeName
	}
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		for _, field := range term.MatchFields {
			if field.Key == metav1.ObjectNameField && field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}
