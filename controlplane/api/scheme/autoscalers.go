package scheme

import (
	"encoding/json"
	"maps"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/kinds"
)

// beyondV1Annotation carries what autoscaling/v1 has no field for, so that an
// edit through that version loses nothing.
const beyondV1Annotation = "autoscaling.coracle/v2-fields"

type beyondV1 struct {
	Metrics []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
	// CPUAt is the place among the metrics of the one that v1 does show.
	CPUAt    int                                            `json:"cpuAt,omitempty"`
	Behavior *autoscalingv2.HorizontalPodAutoscalerBehavior `json:"behavior,omitempty"`
}

func addAutoscalers(s *runtime.Scheme, stored *kinds.Kind) {
	add(s, autoscalingv1.SchemeGroupVersion, &autoscalingv1.HorizontalPodAutoscaler{}, &autoscalingv1.HorizontalPodAutoscalerList{})
	addConversion(s, toAutoscalerV1)
	addConversion(s, toAutoscalerV2)
	addConversion(s, func(list *autoscalingv2.HorizontalPodAutoscalerList) autoscalingv1.HorizontalPodAutoscalerList {
		return autoscalingv1.HorizontalPodAutoscalerList{ListMeta: list.ListMeta, Items: convertEach(list.Items, toAutoscalerV1)}
	})
	selectBy(s, autoscalingv1.SchemeGroupVersion.WithKind(stored.Name), stored, func(label string) string { return label })
}

func toAutoscalerV1(in *autoscalingv2.HorizontalPodAutoscaler) autoscalingv1.HorizontalPodAutoscaler {
	out := autoscalingv1.HorizontalPodAutoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv1.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv1.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
		},
		Status: autoscalingv1.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
		},
	}
	for _, metric := range in.Status.CurrentMetrics {
		if metric.Resource != nil && metric.Resource.Name == corev1.ResourceCPU {
			out.Status.CurrentCPUUtilizationPercentage = metric.Resource.Current.AverageUtilization
		}
	}
	rest := beyondV1{Metrics: in.Spec.Metrics, Behavior: in.Spec.Behavior}
	if at := slices.IndexFunc(rest.Metrics, isCPUUtilization); at >= 0 {
		out.Spec.TargetCPUUtilizationPercentage = rest.Metrics[at].Resource.Target.AverageUtilization
		rest.Metrics, rest.CPUAt = slices.Concat(rest.Metrics[:at], rest.Metrics[at+1:]), at
	}
	if len(rest.Metrics) > 0 || rest.Behavior != nil {
		encoded, _ := json.Marshal(rest) // API types always encode
		out.Annotations = maps.Clone(out.Annotations)
		metav1.SetMetaDataAnnotation(&out.ObjectMeta, beyondV1Annotation, string(encoded))
	}
	return out
}

func toAutoscalerV2(in *autoscalingv1.HorizontalPodAutoscaler) autoscalingv2.HorizontalPodAutoscaler {
	out := autoscalingv2.HorizontalPodAutoscaler{
		ObjectMeta: in.ObjectMeta,
		Spec: autoscalingv2.HorizontalPodAutoscalerSpec{
			ScaleTargetRef: autoscalingv2.CrossVersionObjectReference(in.Spec.ScaleTargetRef),
			MinReplicas:    in.Spec.MinReplicas,
			MaxReplicas:    in.Spec.MaxReplicas,
		},
		Status: autoscalingv2.HorizontalPodAutoscalerStatus{
			ObservedGeneration: in.Status.ObservedGeneration,
			LastScaleTime:      in.Status.LastScaleTime,
			CurrentReplicas:    in.Status.CurrentReplicas,
			DesiredReplicas:    in.Status.DesiredReplicas,
		},
	}
	var rest beyondV1
	if json.Unmarshal([]byte(in.Annotations[beyondV1Annotation]), &rest) == nil {
		out.Spec.Metrics, out.Spec.Behavior = rest.Metrics, rest.Behavior
		out.Annotations = maps.Clone(out.Annotations)
		delete(out.Annotations, beyondV1Annotation)
	}
	if percent := in.Spec.TargetCPUUtilizationPercentage; percent != nil {
		target := autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: percent}
		out.Spec.Metrics = slices.Insert(out.Spec.Metrics, min(max(rest.CPUAt, 0), len(out.Spec.Metrics)), autoscalingv2.MetricSpec{
			Type:     autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricSource{Name: corev1.ResourceCPU, Target: target},
		})
	}
	if percent := in.Status.CurrentCPUUtilizationPercentage; percent != nil {
		current := autoscalingv2.MetricValueStatus{AverageUtilization: percent}
		out.Status.CurrentMetrics = []autoscalingv2.MetricStatus{{
			Type:     autoscalingv2.ResourceMetricSourceType,
			Resource: &autoscalingv2.ResourceMetricStatus{Name: corev1.ResourceCPU, Current: current},
		}}
	}
	return out
}

func isCPUUtilization(metric autoscalingv2.MetricSpec) bool {
	source := metric.Resource
	return source != nil && source.Name == corev1.ResourceCPU && source.Target.AverageUtilization != nil
}
