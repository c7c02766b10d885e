package validation

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const podMutableFields = "pod updates may not change fields other than `spec.containers[*].image`,`spec.initContainers[*].image`," +
	"`spec.activeDeadlineSeconds`,`spec.tolerations` (only additions to existing tolerations)"

func same(a, b any) bool { return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b) }

// podSpecUpdate checks what an update changes, and reports whether it changes anything.
func podSpecUpdate(p place, spec, old *corev1.PodSpec) bool {
	if same(spec, old) {
		return false
	}
	if len(spec.Containers) != len(old.Containers) || len(spec.InitContainers) != len(old.InitContainers) {
		p.at("containers").forbidden("pod updates may not add or remove containers")
		return true
	}
	deadlineUpdate(p.at("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds)
	tolerationsUpdate(p.at("tolerations"), spec.Tolerations, old.Tolerations)
	each(p.at("schedulingGates"), spec.SchedulingGates, func(p place, gate *corev1.PodSchedulingGate) {
		p.at("name").forbiddenIf(!slices.Contains(old.SchedulingGates, *gate),
			fmt.Sprintf("only deletion is allowed, but found new scheduling gate '%s'", gate.Name))
	})

	rest := spec.DeepCopy()
	rest.ActiveDeadlineSeconds, rest.Tolerations, rest.SchedulingGates = old.ActiveDeadlineSeconds, old.Tolerations, old.SchedulingGates
	for i := range rest.Containers {
		rest.Containers[i].Image = old.Containers[i].Image
	}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image = old.InitContainers[i].Image
	}
	if len(old.SchedulingGates) > 0 {
		narrowedPlacement(p, spec, old)
		keepNodeChoice(rest, old)
	}
	if changed := changedFields(rest, old); len(changed) > 0 {
		p.forbidden(podMutableFields + "; this one changes " + strings.Join(changed, ", "))
	}
	return true
}

func changedFields(spec, old *corev1.PodSpec) (names []string) {
	for declared, value := range reflect.ValueOf(spec).Elem().Fields() {
		if !same(value.Interface(), reflect.ValueOf(old).Elem().FieldByIndex(declared.Index).Interface()) {
			name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
			names = append(names, "`spec."+name+"`")
		}
	}
	return names
}

func deadlineUpdate(p place, deadline, old *int64) {
	switch {
	case old == nil:
	case deadline == nil:
		p.invalid(nil, "must not update from a positive integer to nil value")
	case *deadline > *old:
		p.invalid(*deadline, "must be less than or equal to previous value")
	}
}

func tolerationsUpdate(p place, tolerations, old []corev1.Toleration) {
	kept := make(map[corev1.Toleration]bool, len(tolerations))
	for _, toleration := range tolerations {
		toleration.TolerationSeconds = nil
		kept[toleration] = true
	}
	p.forbiddenIf(slices.ContainsFunc(old, func(toleration corev1.Toleration) bool {
		toleration.TolerationSeconds = nil
		return !kept[toleration]
	}), "existing toleration can not be modified except its tolerationSeconds")
}

// narrowedPlacement lets a gated pod only add to what it asks of a node.
func narrowedPlacement(p place, spec, old *corev1.PodSpec) {
	for key, value := range old.NodeSelector {
		if now, kept := spec.NodeSelector[key]; !kept || now != value {
			p.at("nodeSelector").invalid(spec.NodeSelector, "only additions to spec.nodeSelector are allowed (no mutations or deletions)")
			break
		}
	}
	terms, oldTerms := requiredNodeTerms(spec), requiredNodeTerms(old)
	extends := func(now, was []corev1.NodeSelectorRequirement) bool {
		return len(now) >= len(was) && same(now[:len(was)], was)
	}
	narrowed := slices.EqualFunc(terms, oldTerms, func(now, was corev1.NodeSelectorTerm) bool {
		return extends(now.MatchExpressions, was.MatchExpressions) && extends(now.MatchFields, was.MatchFields)
	})
	p.at("affinity", "nodeAffinity", requiredTerms, "nodeSelectorTerms").invalidIf(len(oldTerms) > 0 && !narrowed, terms,
		"only additions to the existing terms are allowed")
}

func requiredNodeTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	affinity := ptr.Deref(ptr.Deref(spec.Affinity, corev1.Affinity{}).NodeAffinity, corev1.NodeAffinity{})
	return ptr.Deref(affinity.RequiredDuringSchedulingIgnoredDuringExecution, corev1.NodeSelector{}).NodeSelectorTerms
}

// keepNodeChoice undoes, in a copy, changes to the node selector and node affinity.
func keepNodeChoice(spec, old *corev1.PodSpec) {
	spec.NodeSelector = old.NodeSelector
	now, was := ptr.Deref(spec.Affinity, corev1.Affinity{}), ptr.Deref(old.Affinity, corev1.Affinity{})
	if now.NodeAffinity = was.NodeAffinity; same(now, was) {
		spec.Affinity = old.Affinity
	}
}

// PodStatus checks a write to a pod's status.
func PodStatus(pod, old *corev1.Pod) (errs field.ErrorList) {
	p := root(&errs).at("status")
	p.at("qosClass").immutable(pod.Status.QOSClass, old.Status.QOSClass)
	p.at("nominatedNodeName").mayBe(pod.Status.NominatedNodeName, dnsName)
	each(p.at("podIPs"), pod.Status.PodIPs, func(p place, address *corev1.PodIP) { p.ip(address.IP) })
	return errs
}

// EphemeralContainers checks that a write only adds valid ephemeral containers.
func EphemeralContainers(pod, old *corev1.Pod) (errs field.ErrorList) {
	p := root(&errs).at("spec")
	podSpec(p, &pod.Spec)
	now := pod.Spec.EphemeralContainers
	for _, was := range old.Spec.EphemeralContainers {
		if i := slices.IndexFunc(now, func(c corev1.EphemeralContainer) bool { return c.Name == was.Name }); i < 0 {
			p.at("ephemeralContainers").forbidden(fmt.Sprintf("existing ephemeral containers %q may not be removed", was.Name))
		} else if !same(now[i], was) {
			p.at("ephemeralContainers").forbidden(fmt.Sprintf("existing ephemeral containers %q may not be changed", was.Name))
		}
	}
	return errs
}
