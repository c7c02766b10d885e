package tables

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

type autoscaler = *autoscalingv2.HorizontalPodAutoscaler

// Autoscalers is the table of HorizontalPodAutoscalers.
func Autoscalers() Table[autoscaler] {
	return aged(
		text("Reference", func(h autoscaler) string { return h.Spec.ScaleTargetRef.Kind + "/" + h.Spec.ScaleTargetRef.Name }),
		text("Targets", autoscalerTargets),
		text("MinPods", func(h autoscaler) string { return fmt.Sprint(ptr.Deref(h.Spec.MinReplicas, 1)) }),
		number("MaxPods", func(h autoscaler) int32 { return h.Spec.MaxReplicas }),
		number("Replicas", func(h autoscaler) int32 { return h.Status.CurrentReplicas }),
	)
}

func autoscalerTargets(hpa autoscaler) string {
	const shown = 2
	var targets []string
	for i, metric := range hpa.Spec.Metrics[:min(shown, len(hpa.Spec.Metrics))] {
		var status autoscalingv2.MetricStatus
		if i < len(hpa.Status.CurrentMetrics) {
			status = hpa.Status.CurrentMetrics[i]
		}
		targets = append(targets, metricProgress(metric, status))
	}
	cell := orNone(strings.Join(targets, ", "))
	if more := len(hpa.Spec.Metrics) - shown; more > 0 {
		return fmt.Sprintf("%s + %d more...", cell, more)
	}
	return cell
}

func metricProgress(metric autoscalingv2.MetricSpec, status autoscalingv2.MetricStatus) string {
	switch {
	case metric.Resource != nil:
		current := ptr.Deref(status.Resource, autoscalingv2.ResourceMetricStatus{}).Current
		return string(metric.Resource.Name) + ": " + against(current, metric.Resource.Target)
	case metric.ContainerResource != nil:
		current := ptr.Deref(status.ContainerResource, autoscalingv2.ContainerResourceMetricStatus{}).Current
		return string(metric.ContainerResource.Name) + ": " + against(current, metric.ContainerResource.Target)
	case metric.Pods != nil:
		return against(ptr.Deref(status.Pods, autoscalingv2.PodsMetricStatus{}).Current, metric.Pods.Target)
	case metric.Object != nil:
		return againstTotal(ptr.Deref(status.Object, autoscalingv2.ObjectMetricStatus{}).Current, metric.Object.Target)
	case metric.External != nil:
		return againstTotal(ptr.Deref(status.External, autoscalingv2.ExternalMetricStatus{}).Current, metric.External.Target)
	}
	return unknown
}

func against(current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget) string {
	switch {
	case target.AverageValue != nil:
		return quantity(current.AverageValue) + "/" + quantity(target.AverageValue)
	case target.AverageUtilization != nil:
		return percent(current.AverageUtilization) + "/" + percent(target.AverageUtilization)
	}
	return quantity(current.Value) + "/" + quantity(target.Value)
}

// againstTotal says when a value that is not one pod's is shown as a pod's share.
func againstTotal(current autoscalingv2.MetricValueStatus, target autoscalingv2.MetricTarget) string {
	if target.AverageValue != nil {
		return against(current, target) + " (avg)"
	}
	return against(current, target)
}

func quantity(q *resource.Quantity) string {
	if q == nil {
		return unknown
	}
	return q.String()
}

func percent(p *int32) string {
	if p == nil {
		return unknown
	}
	return fmt.Sprintf("%d%%", *p)
}

// DisruptionBudgets is the table of PodDisruptionBudgets.
func DisruptionBudgets() Table[*policyv1.PodDisruptionBudget] {
	bound := func(b *intstr.IntOrString) string { return new(ptr.Deref(b, intstr.FromString("N/A"))).String() }
	return aged(
		text("Min Available", func(b *policyv1.PodDisruptionBudget) string { return bound(b.Spec.MinAvailable) }),
		text("Max Unavailable", func(b *policyv1.PodDisruptionBudget) string { return bound(b.Spec.MaxUnavailable) }),
		number("Allowed Disruptions", func(b *policyv1.PodDisruptionBudget) int32 { return b.Status.DisruptionsAllowed }),
	)
}

// PriorityClasses is the table of PriorityClasses.
func PriorityClasses() Table[*schedulingv1.PriorityClass] {
	return append(aged(
		number("Value", func(c *schedulingv1.PriorityClass) int32 { return c.Value }),
		flag("Global-Default", func(c *schedulingv1.PriorityClass) bool { return c.GlobalDefault }),
	), text("PreemptionPolicy", func(c *schedulingv1.PriorityClass) string { return string(ptr.Deref(c.PreemptionPolicy, "")) }))
}
