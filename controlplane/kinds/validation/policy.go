package validation

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// Autoscaler checks a HorizontalPodAutoscaler.
func Autoscaler(hpa, _ *autoscalingv2.HorizontalPodAutoscaler) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &hpa.Spec
	atLeast(p.at("minReplicas"), spec.MinReplicas, 1)
	p.at("maxReplicas").invalidIf(spec.MaxReplicas < ptr.Deref(spec.MinReplicas, 1), spec.MaxReplicas, "must be greater than or equal to `minReplicas`")
	withinLimit(p.at("maxReplicas"), &spec.MaxReplicas, MaxReplicas)

	target, ref := p.at("scaleTargetRef"), spec.ScaleTargetRef
	target.at("kind").needs(ref.Kind, content.IsPathSegmentName)
	target.at("name").needs(ref.Name, content.IsPathSegmentName)
	version, err := schema.ParseGroupVersion(ref.APIVersion)
	target.at("apiVersion").invalidIf(err != nil || version.Group == "" && ref.Kind != "ReplicationController", ref.APIVersion, "apiVersion must specify API group")

	each(p.at("metrics"), spec.Metrics, metric)
	if spec.Behavior != nil {
		ifSet(p.at("behavior", "scaleUp"), spec.Behavior.ScaleUp, scalingRules)
		ifSet(p.at("behavior", "scaleDown"), spec.Behavior.ScaleDown, scalingRules)
	}
	return errs
}

func metric(p place, m *autoscalingv2.MetricSpec) {
	oneOf(p.at("type"), m.Type, "ContainerResource", "External", "Object", "Pods", "Resource")
	for _, source := range []struct {
		name string
		set  bool
	}{
		{"containerResource", m.ContainerResource != nil}, {"external", m.External != nil},
		{"object", m.Object != nil}, {"pods", m.Pods != nil}, {"resource", m.Resource != nil},
	} {
		chosen := strings.EqualFold(source.name, string(m.Type))
		p.at(source.name).requiredIf(chosen && !source.set, "must populate information for the given metric source")
		p.at(source.name).forbiddenIf(!chosen && source.set, "must populate the given metric source only")
	}
	if source := m.Resource; source != nil {
		resourceTarget(p.at("resource"), string(source.Name), source.Target)
	}
	if source := m.ContainerResource; source != nil {
		p.at("containerResource", "container").needs(source.Container, dnsLabel)
		resourceTarget(p.at("containerResource"), string(source.Name), source.Target)
	}
	if source := m.Pods; source != nil {
		adapted(p.at("pods"), source.Metric, source.Target)
		p.at("pods", "target", "averageValue").requiredIf(source.Target.AverageValue == nil, "must specify a positive target averageValue")
	}
	if source := m.Object; source != nil {
		adapted(p.at("object"), source.Metric, source.Target)
		p.at("object", "describedObject", "kind").needs(source.DescribedObject.Kind, content.IsPathSegmentName)
		p.at("object", "describedObject", "name").needs(source.DescribedObject.Name, content.IsPathSegmentName)
	}
	if source := m.External; source != nil {
		adapted(p.at("external"), source.Metric, source.Target)
		p.at("external", "target", "value").forbiddenIf(source.Target.Value != nil && source.Target.AverageValue != nil,
			"may not set both a target value for metric and a per-pod target")
	}
}

// adapted checks a custom or external metric.
func adapted(p place, metric autoscalingv2.MetricIdentifier, target autoscalingv2.MetricTarget) {
	p.at("metric", "name").needs(metric.Name, content.IsPathSegmentName)
	p = p.at("target")
	oneOf(p.at("type"), target.Type, autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType)
	p.at("averageValue").requiredIf(target.Value == nil && target.AverageValue == nil, "must set either a target value or averageValue")
	ifSet(p.at("value"), target.Value, positive)
	ifSet(p.at("averageValue"), target.AverageValue, positive)
}

func resourceTarget(p place, name string, target autoscalingv2.MetricTarget) {
	p.at("name").present(name)
	p = p.at("target")
	oneOf(p.at("type"), target.Type, autoscalingv2.UtilizationMetricType, autoscalingv2.ValueMetricType, autoscalingv2.AverageValueMetricType)
	p.exactlyOne("`averageUtilization` or `averageValue`", target.AverageUtilization != nil, target.AverageValue != nil)
	atLeast(p.at("averageUtilization"), target.AverageUtilization, 1)
	ifSet(p.at("averageValue"), target.AverageValue, positive)
}

func scalingRules(p place, rules *autoscalingv2.HPAScalingRules) {
	between(p.at("stabilizationWindowSeconds"), rules.StabilizationWindowSeconds, 0, 3600)
	mayBeOneOf(p.at("selectPolicy"), rules.SelectPolicy, autoscalingv2.DisabledPolicySelect, autoscalingv2.MaxChangePolicySelect, autoscalingv2.MinChangePolicySelect)
	ifSet(p.at("tolerance"), rules.Tolerance, nonNegative)
	p.at("policies").requiredIf(len(rules.Policies) == 0, "must specify at least one Policy")
	each(p.at("policies"), rules.Policies, func(p place, policy *autoscalingv2.HPAScalingPolicy) {
		oneOf(p.at("type"), policy.Type, autoscalingv2.PercentScalingPolicy, autoscalingv2.PodsScalingPolicy)
		atLeast(p.at("value"), &policy.Value, 1)
		between(p.at("periodSeconds"), &policy.PeriodSeconds, 1, 1800)
	})
}

// DisruptionBudget checks a PodDisruptionBudget.
func DisruptionBudget(budget, _ *policyv1.PodDisruptionBudget) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &budget.Spec
	p.invalidIf(spec.MinAvailable != nil && spec.MaxUnavailable != nil, spec, "minAvailable and maxUnavailable cannot be both set")
	share(p.at("minAvailable"), spec.MinAvailable)
	share(p.at("maxUnavailable"), spec.MaxUnavailable)
	p.at("selector").selector(spec.Selector)
	mayBeOneOf(p.at("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
	return errs
}

const highestUserPriority = 1_000_000_000

var systemPriorities = map[string]int32{"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// PriorityClass checks a class.
func PriorityClass(class, old *schedulingv1.PriorityClass) (errs field.ErrorList) {
	p := root(&errs)
	if strings.HasPrefix(class.Name, "system-") {
		value, known := systemPriorities[class.Name]
		p.at("metadata", "name").forbiddenIf(!known || class.Value != value || class.GlobalDefault,
			"priority class names with 'system-' prefix are reserved for system use only")
	} else {
		p.at("value").forbiddenIf(class.Value > highestUserPriority, fmt.Sprintf("maximum allowed value of a user defined priority is %d", highestUserPriority))
	}
	preemptionPolicy(p.at("preemptionPolicy"), class.PreemptionPolicy)
	if old != nil {
		p.at("value").forbiddenIf(class.Value != old.Value, "may not be changed in an update.")
		p.at("preemptionPolicy").immutable(class.PreemptionPolicy, old.PreemptionPolicy)
	}
	return errs
}
