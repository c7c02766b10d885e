package defaults

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
)

// Autoscaler defaults to a target of 80% CPU, and completes a partial behavior.
func Autoscaler(hpa *autoscalingv2.HorizontalPodAutoscaler) {
	spec := &hpa.Spec
	pointer(&spec.MinReplicas, 1)
	if len(spec.Metrics) == 0 {
		spec.Metrics = []autoscalingv2.MetricSpec{{
			Type: autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{
				Name:   corev1.ResourceCPU,
				Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: new(int32(80))},
			},
		}}
	}
	for _, metric := range spec.Metrics {
		if metric.Resource != nil {
			capSize(metric.Resource.Target.AverageValue)
		}
		if metric.ContainerResource != nil {
			capSize(metric.ContainerResource.Target.AverageValue)
		}
	}
	if spec.Behavior == nil {
		return
	}
	fourPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PodsScalingPolicy, Value: 4, PeriodSeconds: 15}
	allPods := autoscalingv2.HPAScalingPolicy{Type: autoscalingv2.PercentScalingPolicy, Value: 100, PeriodSeconds: 15}
	scalingRules(&spec.Behavior.ScaleDown, allPods)
	scalingRules(&spec.Behavior.ScaleUp, fourPods, allPods)
	pointer(&spec.Behavior.ScaleUp.StabilizationWindowSeconds, 0)
}

func scalingRules(field **autoscalingv2.HPAScalingRules, policies ...autoscalingv2.HPAScalingPolicy) {
	rules := pointer(field, autoscalingv2.HPAScalingRules{})
	pointer(&rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect)
	capSize(rules.Tolerance)
	if rules.Policies == nil {
		rules.Policies = policies
	}
}
