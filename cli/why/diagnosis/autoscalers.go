package diagnosis

import (
	"fmt"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"

	"coracle/internal/sidecars"
)

func (e *exam) autoscalersOf(workload Object) (found []Finding) {
	for _, scaler := range all[*autoscalingv2.HorizontalPodAutoscaler](e, workload.GetNamespace()) {
		if target := scaler.Spec.ScaleTargetRef; target.Kind == kindOf(workload) && target.Name == workload.GetName() {
			found = append(found, e.examine(scaler)...)
		}
	}
	return found
}

func (e *exam) autoscaler(scaler *autoscalingv2.HorizontalPodAutoscaler) []Finding {
	target := scaler.Spec.ScaleTargetRef
	if workload := e.byName[[3]string{target.Kind, scaler.Namespace, target.Name}]; workload != nil {
		for _, pod := range e.podsOf(workload) {
			if container, name := lacksRequest(pod, scaler.Spec.Metrics); container != "" {
				return about(scaler, Finding{
					Reason: "NoRequests", Problem: "cannot scale",
					Cause: fmt.Sprintf("container %s of %s has no %s request, and utilization is a share of the request", container, nameOf(workload), name),
					Fix:   e.change(workload, "set resources", "-c", container, "--requests="+modest[string(name)]),
				})
			}
		}
	}
	for _, c := range scaler.Status.Conditions {
		if c.Status != corev1.ConditionFalse || c.Type != autoscalingv2.AbleToScale && c.Type != autoscalingv2.ScalingActive || c.Reason == "ScalingDisabled" {
			continue
		}
		// The first is a matter of time, or of the pods' own faults. The second has just been mended.
		if strings.Contains(c.Message, "pods might be unready") || strings.Contains(c.Message, "missing request") && e.byName[[3]string{target.Kind, scaler.Namespace, target.Name}] != nil {
			return note(scaler, "has no metrics for its pods yet")
		}
		return about(scaler, Finding{Reason: "AutoscalerFailed", Problem: "cannot scale", Cause: c.Message, Fix: e.edit(scaler)})
	}
	return nil
}

func lacksRequest(pod *corev1.Pod, metrics []autoscalingv2.MetricSpec) (container string, name corev1.ResourceName) {
	for _, metric := range metrics {
		only := ""
		if m := metric.Resource; m != nil && m.Target.AverageUtilization != nil {
			name = m.Name
		} else if m := metric.ContainerResource; m != nil && m.Target.AverageUtilization != nil {
			name, only = m.Name, m.Container
		} else {
			continue
		}
		for _, c := range sidecars.AndMain(pod) {
			if _, has := c.Resources.Requests[name]; !has && (only == "" || only == c.Name) && pod.Spec.Resources == nil {
				return c.Name, name
			}
		}
	}
	return "", ""
}
