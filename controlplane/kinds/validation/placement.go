package validation

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

// placement checks the fields of a pod that the scheduler reads.
func placement(p place, spec *corev1.PodSpec) {
	p.at("nodeName").mayBe(spec.NodeName, dnsName)
	p.at("nodeSelector").labels(spec.NodeSelector)
	p.at("priorityClassName").mayBe(spec.PriorityClassName, dnsName)
	preemptionPolicy(p.at("preemptionPolicy"), spec.PreemptionPolicy)
	each(p.at("tolerations"), spec.Tolerations, toleration)
	if affinity := spec.Affinity; affinity != nil {
		ifSet(p.at("affinity", "nodeAffinity"), affinity.NodeAffinity, nodeAffinity)
		ifSet(p.at("affinity", "podAffinity"), affinity.PodAffinity, podAffinity)
		ifSet(p.at("affinity", "podAntiAffinity"), (*corev1.PodAffinity)(affinity.PodAntiAffinity), podAffinity)
	}
	gates, spreads := sets.Set[string]{}, sets.Set[string]{}
	each(p.at("schedulingGates"), spec.SchedulingGates, func(p place, gate *corev1.PodSchedulingGate) {
		p.is(gate.Name, labelKey)
		unique(p, gates, gate.Name)
	})
	each(p.at("topologySpreadConstraints"), spec.TopologySpreadConstraints, func(p place, c *corev1.TopologySpreadConstraint) {
		spread(p, c)
		unique(p.at("{topologyKey, whenUnsatisfiable}"), spreads, fmt.Sprintf("{%s, %s}", c.TopologyKey, c.WhenUnsatisfiable))
	})
}

func preemptionPolicy(p place, policy *corev1.PreemptionPolicy) {
	mayBeOneOf(p, policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
}

func taintEffect(p place, effect corev1.TaintEffect) {
	oneOf(p, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

func toleration(p place, t *corev1.Toleration) {
	p.at("key").mayBe(t.Key, labelKey)
	p.at("value").mayBe(t.Value, labelValue)
	if t.Operator != "" {
		oneOf(p.at("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
	}
	if t.Operator == corev1.TolerationOpExists {
		p.at("operator").invalidIf(t.Value != "", t.Value, "value must be empty when `operator` is 'Exists'")
	} else {
		p.at("operator").invalidIf(t.Key == "", t.Operator, `operator must be Exists when `+"`key`"+` is empty, which means "match all values and all keys"`)
	}
	if t.Effect != "" {
		taintEffect(p.at("effect"), t.Effect)
	}
	p.at("effect").invalidIf(t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute, t.Effect,
		"effect must be 'NoExecute' when `tolerationSeconds` is set")
	withinLimit(p.at("tolerationSeconds"), t.TolerationSeconds, MaxSeconds)
}

func nodeAffinity(p place, affinity *corev1.NodeAffinity) {
	ifSet(p.at(requiredTerms), affinity.RequiredDuringSchedulingIgnoredDuringExecution, nodeSelector)
	each(p.at(preferredTerms), affinity.PreferredDuringSchedulingIgnoredDuringExecution, func(p place, term *corev1.PreferredSchedulingTerm) {
		weight(p, term.Weight)
		nodeTerm(p.at("preference"), &term.Preference)
	})
}

func weight(p place, weight int32) {
	p.at("weight").invalidIf(weight < 1 || weight > 100, weight, "must be in the range 1-100")
}

func nodeSelector(p place, selector *corev1.NodeSelector) {
	p.at("nodeSelectorTerms").requiredIf(len(selector.NodeSelectorTerms) == 0, "must have at least one node selector term")
	each(p.at("nodeSelectorTerms"), selector.NodeSelectorTerms, nodeTerm)
}

func nodeTerm(p place, term *corev1.NodeSelectorTerm) {
	each(p.at("matchExpressions"), term.MatchExpressions, nodeExpression)
	each(p.at("matchFields"), term.MatchFields, func(p place, r *corev1.NodeSelectorRequirement) {
		oneOf(p.at("key"), r.Key, metav1.ObjectNameField)
		oneOf(p.at("operator"), r.Operator, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn)
		p.at("values").requiredIf(len(r.Values) != 1, "must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
	})
}

func nodeExpression(p place, r *corev1.NodeSelectorRequirement) {
	p.at("key").is(r.Key, labelKey)
	values := p.at("values")
	each(values, r.Values, func(p place, value *string) { p.is(*value, labelValue) })
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		values.requiredIf(len(r.Values) == 0, "must be specified when `operator` is 'In' or 'NotIn'")
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		values.forbiddenIf(len(r.Values) > 0, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		values.requiredIf(len(r.Values) != 1, "must be specified single value when `operator` is 'Lt' or 'Gt'")
	default:
		p.at("operator").invalid(r.Operator, "not a valid selector operator")
	}
}

func podAffinity(p place, affinity *corev1.PodAffinity) {
	each(p.at(requiredTerms), affinity.RequiredDuringSchedulingIgnoredDuringExecution, podTerm)
	each(p.at(preferredTerms), affinity.PreferredDuringSchedulingIgnoredDuringExecution, func(p place, term *corev1.WeightedPodAffinityTerm) {
		weight(p, term.Weight)
		podTerm(p.at("podAffinityTerm"), &term.PodAffinityTerm)
	})
}

func podTerm(p place, term *corev1.PodAffinityTerm) {
	p.at("labelSelector").selector(term.LabelSelector)
	p.at("namespaceSelector").selector(term.NamespaceSelector)
	each(p.at("namespaces"), term.Namespaces, func(p place, name *string) { p.is(*name, dnsLabel) })
	p.at("topologyKey").needs(term.TopologyKey, labelKey)
	labelKeys(p.at("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector)
	labelKeys(p.at("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
}

func labelKeys(p place, keys []string, selector *metav1.LabelSelector) {
	p.forbiddenIf(len(keys) > 0 && selector == nil, "must not be specified when labelSelector is not set")
	each(p, keys, func(p place, key *string) { p.is(*key, labelKey) })
}

func spread(p place, c *corev1.TopologySpreadConstraint) {
	p.at("maxSkew").invalidIf(c.MaxSkew <= 0, c.MaxSkew, "must be greater than zero")
	p.at("topologyKey").requiredIf(c.TopologyKey == "", "can not be empty")
	oneOf(p.at("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	atLeast(p.at("minDomains"), c.MinDomains, 1)
	p.at("minDomains").forbiddenIf(c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule, "can only use minDomains if whenUnsatisfiable=DoNotSchedule")
	mayBeOneOf(p.at("nodeAffinityPolicy"), c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	mayBeOneOf(p.at("nodeTaintsPolicy"), c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	p.at("labelSelector").selector(c.LabelSelector)
	labelKeys(p.at("matchLabelKeys"), c.MatchLabelKeys, c.LabelSelector)
}
