package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"coracle/controlplane/controllers/autoscaler/adapters"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/view"
)

// errNotAsked holds a pass back until the adapter's answer, which is on its way, wakes it.
var errNotAsked = errors.New("the adapter has not answered yet")

// weighAdapted is weigh for a custom or external metric.
func (r *review) weighAdapted(spec autoscalingv2.MetricSpec, workload *scalable.Workload, pods []*corev1.Pod) (v verdict, err error) {
	items, err := r.answer(spec, workload)
	v.status.Type = spec.Type
	switch {
	case spec.Pods != nil:
		v.name = "pods metric " + spec.Pods.Metric.Name
		v.status.Pods = &autoscalingv2.PodsMetricStatus{Metric: spec.Pods.Metric}
		if err == nil {
			v.replicas, v.status.Pods.Current, err = r.byPod(items, spec.Pods.Target, workload, pods)
		}
	case spec.Object != nil:
		v.name = spec.Object.DescribedObject.Kind + " metric " + spec.Object.Metric.Name
		v.status.Object = &autoscalingv2.ObjectMetricStatus{Metric: spec.Object.Metric, DescribedObject: spec.Object.DescribedObject}
		v.replicas, v.status.Object.Current = r.byTotal(items, spec.Object.Target, workload, pods)
	default:
		v.name = "external metric " + spec.External.Metric.Name
		v.status.External = &autoscalingv2.ExternalMetricStatus{Metric: spec.External.Metric}
		v.replicas, v.status.External.Current = r.byTotal(items, spec.External.Target, workload, pods)
	}
	if err != nil {
		return v, fmt.Errorf("unable to get %s: %w", v.name, err)
	}
	return v, nil
}

func (r *review) answer(spec autoscalingv2.MetricSpec, workload *scalable.Workload) ([]adapters.Item, error) {
	query, err := adapters.Query(r.View, r.hpa.Namespace, workload.Selector, spec)
	if err != nil {
		return nil, err
	}
	answers := view.Get[*adapters.Answers](r.View, "", r.Subject.String())
	if answers == nil {
		return nil, errNotAsked
	}
	switch answer, asked := answers.ByQuery[query]; {
	case !asked:
		return nil, errNotAsked
	case answer.Err == nil && len(answer.Items) == 0:
		return nil, errors.New("the adapter returned no values")
	default:
		return answer.Items, answer.Err
	}
}

func fromThousandths(value float64) *resource.Quantity {
	return resource.NewMilliQuantity(int64(value), resource.DecimalSI)
}

// byPod treats a value for each pod like a use of memory.
func (r *review) byPod(items []adapters.Item, target autoscalingv2.MetricTarget, workload *scalable.Workload, pods []*corev1.Pod) (int32, autoscalingv2.MetricValueStatus, error) {
	values := map[string]float64{}
	for _, item := range items {
		values[item.DescribedObject.Name] = thousandths(item.Value)
	}
	var found reading
	for _, pod := range pods {
		used, measured := values[pod.Name]
		found.add(used, measured, pod.Status.Phase == corev1.PodPending, tally{1, 0, thousandths(*target.AverageValue)})
	}
	if found.measured.pods == 0 {
		return 0, autoscalingv2.MetricValueStatus{}, errors.New("the adapter has no value for the targeted pods (pods might be unready)")
	}
	return found.replicas(workload.Replicas, r.tolerates), autoscalingv2.MetricValueStatus{AverageValue: fromThousandths(found.used / found.measured.pods)}, nil
}

// byTotal sizes by the sum of the values. With 90 and 2 ready pods, an averageValue
// of 30 needs 3 replicas, and a value of 30 needs three times the pods: 6.
func (r *review) byTotal(items []adapters.Item, target autoscalingv2.MetricTarget, workload *scalable.Workload, pods []*corev1.Pod) (int32, autoscalingv2.MetricValueStatus) {
	var total, ratio float64
	for _, item := range items {
		total += thousandths(item.Value)
	}
	current := autoscalingv2.MetricValueStatus{Value: fromThousandths(total)}
	var wanted float64
	if size := float64(workload.Replicas); target.AverageValue != nil {
		wanted = total / thousandths(*target.AverageValue)
		ratio, current = wanted/size, autoscalingv2.MetricValueStatus{AverageValue: fromThousandths(math.Ceil(total / size))}
	} else {
		ready := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool { return !podstate.Ready(pod) })
		ratio = total / thousandths(*target.Value)
		wanted = total * float64(len(ready)) / thousandths(*target.Value)
	}
	replicas := int32(min(max(math.Ceil(wanted), 0), math.MaxInt32))
	// Few ready pods are no reason to shrink a workload that is above its target.
	if r.tolerates(ratio) || ratio > 1 && replicas < workload.Replicas {
		return workload.Replicas, current
	}
	return replicas, current
}
