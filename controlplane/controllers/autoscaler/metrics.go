package autoscaler

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/controllers/scalable"
	"coracle/controlplane/view"
	"coracle/internal/sidecars"
)

const (
	defaultTolerance = 0.1
	// warmUp is how long after its start a pod's CPU use may be that of starting.
	warmUp = 5 * time.Minute
)

// gauge is one metric of an autoscaler. An empty container means the whole pod.
type gauge struct {
	resource  corev1.ResourceName
	container string
	target    autoscalingv2.MetricTarget
}

func (g gauge) String() string {
	name := string(g.resource) + " resource"
	if g.container != "" {
		name = string(g.resource) + " container resource"
	}
	if g.target.AverageUtilization != nil {
		name += " utilization (percentage of request)"
	}
	return name
}

// recommend returns the largest size that a metric asks for. While any metric is
// unknown, the others may grow the workload but not shrink it.
func (r *review) recommend(workload *scalable.Workload) (replicas int32, metric string, known bool) {
	var pods []*corev1.Pod
	if selector, err := labels.Parse(workload.Selector); err == nil {
		pods = slices.DeleteFunc(view.Matching[*corev1.Pod](r.View, r.hpa.Namespace, selector), func(pod *corev1.Pod) bool {
			stranded, _ := podstate.Stranded(r.View, pod, r.Now)
			return stranded || !podstate.Active(pod)
		})
	}
	var failure error
	var failureReason string
	r.hpa.Status.CurrentMetrics = make([]autoscalingv2.MetricStatus, len(r.hpa.Spec.Metrics))
	for i, spec := range r.hpa.Spec.Metrics {
		v, err := r.weigh(spec, workload, pods)
		if errors.Is(err, errNotAsked) {
			return 0, "", false
		}
		if err != nil {
			failure, failureReason = err, "FailedGet"+string(spec.Type)+"Metric"
			continue
		}
		r.hpa.Status.CurrentMetrics[i] = v.status
		if metric == "" || v.replicas > replicas {
			replicas, metric = v.replicas, v.name
		}
	}
	if failure != nil && (metric == "" || replicas < workload.Replicas) {
		r.fail(autoscalingv2.ScalingActive, failureReason, "the HPA was unable to compute the replica count", failure)
		return 0, "", false
	}
	return replicas, metric, metric != ""
}

// A verdict is the size that one metric asks for.
type verdict struct {
	name     string
	replicas int32
	status   autoscalingv2.MetricStatus
}

func (r *review) weigh(spec autoscalingv2.MetricSpec, workload *scalable.Workload, pods []*corev1.Pod) (verdict, error) {
	var g gauge
	switch {
	case spec.Resource != nil:
		g = gauge{spec.Resource.Name, "", spec.Resource.Target}
	case spec.ContainerResource != nil:
		g = gauge{spec.ContainerResource.Name, spec.ContainerResource.Container, spec.ContainerResource.Target}
	default:
		return r.weighAdapted(spec, workload, pods)
	}
	found, err := r.read(g, pods)
	if err != nil {
		return verdict{}, err
	}
	return verdict{g.String(), found.replicas(workload.Replicas, r.tolerates), found.status(g)}, nil
}

func (r *review) tolerates(ratio float64) bool {
	rules, down := r.rules()
	if ratio < 1 {
		rules = down
	}
	tolerance := defaultTolerance
	if rules.Tolerance != nil {
		tolerance = rules.Tolerance.AsApproximateFloat64()
	}
	return 1-tolerance <= ratio && ratio <= 1+tolerance
}

// tally sums over some pods, in thousandths: what they request, and what they would use on target.
type tally struct{ pods, requested, onTarget float64 }

// reading is what a gauge shows. Used covers the measured pods only.
type reading struct {
	used                        float64
	measured, missing, starting tally
}

func (found *reading) add(used float64, measured, starting bool, pod tally) {
	into := &found.measured
	switch {
	case starting:
		into = &found.starting
	case !measured:
		into = &found.missing
	default:
		found.used += used
	}
	*into = tally{into.pods + pod.pods, into.requested + pod.requested, into.onTarget + pod.onTarget}
}

func (r *review) read(g gauge, pods []*corev1.Pod) (found reading, err error) {
	for _, pod := range pods {
		requested, onTarget, err := g.targetFor(pod)
		if err != nil {
			return found, fmt.Errorf("failed to get %s utilization: %w", g.resource, err)
		}
		metrics := view.Get[*metricsv1beta1.PodMetrics](r.View, pod.Namespace, pod.Name)
		used, measured := g.usage(metrics)
		starting := pod.Status.Phase == corev1.PodPending || measured && g.resource == corev1.ResourceCPU && r.warmingUp(pod, metrics)
		found.add(used, measured, starting, tally{1, requested, onTarget})
	}
	if found.measured.onTarget == 0 {
		return found, fmt.Errorf("failed to get %s utilization: did not receive metrics for targeted pods (pods might be unready)", g.resource)
	}
	return found, nil
}

// warmingUp reports whether the measurement may include the pod's start.
func (r *review) warmingUp(pod *corev1.Pod, metrics *metricsv1beta1.PodMetrics) bool {
	ready := podstate.Condition(pod, corev1.PodReady)
	if ready == nil || pod.Status.StartTime == nil {
		return true
	}
	if r.Now.Before(pod.Status.StartTime.Add(warmUp)) {
		return !podstate.Ready(pod) || metrics.Timestamp.Time.Before(ready.LastTransitionTime.Add(metrics.Window.Duration))
	}
	neverReady := ready.LastTransitionTime.Time.Before(pod.Status.StartTime.Add(30 * time.Second))
	return !podstate.Ready(pod) && neverReady
}

func thousandths(quantity resource.Quantity) float64 {
	return math.Round(quantity.AsApproximateFloat64() * 1000)
}

func (g gauge) targetFor(pod *corev1.Pod) (requested, onTarget float64, err error) {
	if g.target.AverageUtilization == nil {
		if g.target.AverageValue == nil {
			return 0, 0, errors.New("the target needs averageUtilization or averageValue")
		}
		return 0, thousandths(*g.target.AverageValue), nil
	}
	requested, err = g.request(pod)
	return requested, requested * float64(*g.target.AverageUtilization) / 100, err
}

func (g gauge) request(pod *corev1.Pod) (total float64, err error) {
	for _, container := range sidecars.AndMain(pod) {
		if g.container != "" && container.Name != g.container {
			continue
		}
		request := container.Resources.Requests[g.resource]
		if request.IsZero() {
			return 0, fmt.Errorf("missing request for %s in container %s of Pod %s", g.resource, container.Name, pod.Name)
		}
		total += thousandths(request)
	}
	if total == 0 {
		return 0, fmt.Errorf("container %s not found in Pod %s", g.container, pod.Name)
	}
	return total, nil
}

func (g gauge) usage(metrics *metricsv1beta1.PodMetrics) (used float64, measured bool) {
	if metrics == nil {
		return 0, false
	}
	for _, container := range metrics.Containers {
		if quantity, has := container.Usage[g.resource]; has && (g.container == "" || container.Name == g.container) {
			used, measured = used+thousandths(quantity), true
		}
	}
	return used, measured
}

func (found reading) status(g gauge) autoscalingv2.MetricStatus {
	current := autoscalingv2.MetricValueStatus{AverageValue: resource.NewMilliQuantity(int64(found.used/found.measured.pods), resource.DecimalSI)}
	if g.resource == corev1.ResourceMemory {
		current.AverageValue = resource.NewQuantity(current.AverageValue.Value(), resource.BinarySI)
	}
	if g.target.AverageUtilization != nil {
		current.AverageUtilization = new(int32(min(100*found.used/found.measured.requested, math.MaxInt32)))
	}
	if g.container == "" {
		return autoscalingv2.MetricStatus{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricStatus{Name: g.resource, Current: current}}
	}
	return autoscalingv2.MetricStatus{
		Type:              autoscalingv2.ContainerResourceMetricSourceType,
		ContainerResource: &autoscalingv2.ContainerResourceMetricStatus{Name: g.resource, Container: g.container, Current: current},
	}
}

// replicas is the size that would put the pods on target: 3 pods at twice their
// target need 6. Pods with no measurement argue against the change: on the way up
// they count as idle, and on the way down as using all that they request.
func (found reading) replicas(current int32, tolerates func(ratio float64) bool) int32 {
	used, pods, onTarget := found.used, found.measured.pods+found.missing.pods, found.measured.onTarget+found.missing.onTarget
	growing := used > found.measured.onTarget
	if growing {
		pods, onTarget = pods+found.starting.pods, onTarget+found.starting.onTarget
	} else {
		used += max(found.missing.requested, found.missing.onTarget)
	}
	ratio := used / onTarget
	wanted := int32(min(math.Ceil(used*pods/onTarget), math.MaxInt32))
	if tolerates(ratio) || growing != (ratio > 1) || growing != (wanted > current) {
		return current
	}
	return wanted
}
