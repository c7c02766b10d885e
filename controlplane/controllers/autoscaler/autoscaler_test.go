package autoscaler

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/plan/plantest"
)

const (
	halfOfCPU = `{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}`
	noWindow  = `spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 0}}}`
	// Two words stand for a pod's use of CPU: one with no measurement, and a busy one that has just started.
	unmeasured, starting = "unmeasured", "starting"
)

// newCluster has a pod for each use of CPU. Each requests 100m and uses 100Mi.
func newCluster(t *testing.T, uses string, layers ...string) *plantest.Cluster {
	c := plantest.New(t, Controller())
	plantest.Put[*appsv1.Deployment](c, "web", fmt.Sprintf(`spec: {replicas: %d, selector: {matchLabels: {app: web}}}`, len(strings.Fields(uses))))
	plantest.Put[*appsv1.Deployment](c, "web", `spec: {template: {metadata: {labels: {app: web}}, spec: {containers: [{name: main, image: app}]}}}`)
	c.Now = c.Now.Add(time.Hour)
	measure(c, uses)
	base := `spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 10, metrics: [` + halfOfCPU + `]}`
	plantest.Put[*autoscaler](c, "web", append([]string{base}, layers...)...)
	return c
}

func measure(c *plantest.Cluster, uses string) {
	for i, use := range strings.Fields(uses) {
		name, since := fmt.Sprint("p", i), c.Now.Add(-time.Hour)
		if use == starting {
			use, since = "900m", c.Now.Add(-time.Second)
		}
		c.Pod(name, "n1", `metadata: {labels: {app: web}}`, plantest.Requests("cpu: 100m"), fmt.Sprintf(
			`status: {phase: Running, startTime: %q, conditions: [{type: Ready, status: "True", lastTransitionTime: %[1]q}]}`, since.Format(time.RFC3339)))
		if use != unmeasured {
			c.View.Put(&metricsv1beta1.PodMetrics{
				ObjectMeta: metav1.ObjectMeta{Namespace: plantest.Namespace, Name: name},
				Timestamp:  metav1.NewTime(c.Now), Window: metav1.Duration{Duration: 10 * time.Second},
				Containers: []metricsv1beta1.ContainerMetrics{{Name: "main", Usage: corev1.ResourceList{
					corev1.ResourceCPU: resource.MustParse(use), corev1.ResourceMemory: resource.MustParse("100Mi"),
				}}},
			})
		}
	}
}

func sizeAfter(c *plantest.Cluster, wait time.Duration) int32 {
	c.Advance(wait)
	return *plantest.Get[*appsv1.Deployment](c, "web").Spec.Replicas
}

func reasons(c *plantest.Cluster) (all string) {
	for _, condition := range plantest.Get[*autoscaler](c, "web").Status.Conditions {
		all += condition.Reason + " "
	}
	return all
}

func TestFirstDecision(t *testing.T) {
	metrics := func(list ...string) string { return `spec: {metrics: [` + strings.Join(list, ", ") + `]}` }
	const memoryShare = `{type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 50}}}`
	for name, test := range map[string]struct {
		uses, layer string
		size        int32
		reason      string
	}{
		"busy":                {"100m 100m", "", 4, "DesiredWithinRange"},
		"rounds up":           {"60m 60m", "", 3, "SucceededRescale"},
		"within tolerance":    {"54m 54m", "", 2, "ReadyForNewScale"},
		"own tolerance":       {"54m 54m", `spec: {behavior: {scaleUp: {tolerance: "0.01"}}}`, 3, "SucceededRescale"},
		"idle":                {"10m 10m 10m 10m 20m 0", "", 2, "SucceededRescale"},
		"wholly idle":         {"0 0 0", "", 1, "TooFewReplicas"},
		"too fast":            {"900m", `spec: {behavior: null}`, 4, "ScaleUpLimit"},
		"too many":            {"900m 900m", `spec: {maxReplicas: 3}`, 3, "TooManyReplicas"},
		"below the minimum":   {"unmeasured", `spec: {minReplicas: 2}`, 2, "SucceededRescale"},
		"missing, going up":   {"90m unmeasured", "", 2, "ValidMetricFound"},
		"missing, going down": {"0 0 0 unmeasured", "", 2, "ValidMetricFound"},
		"start-up burst":      {"50m starting", "", 2, "ValidMetricFound"},
		"no measurements":     {"unmeasured unmeasured", "", 2, "FailedGetResourceMetric"},
		"scaled to zero":      {"", "", 0, "ScalingDisabled"},
		"no target":           {"900m", `spec: {scaleTargetRef: {name: typo}}`, 1, "FailedGetScale"},
		"shrinking disabled":  {"0 0", `spec: {behavior: {scaleDown: {selectPolicy: Disabled}}}`, 2, "ScaleDownLimit"},
		"largest metric wins": {
			"0 0", metrics(halfOfCPU, `{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 50Mi}}}`), 4, "ValidMetricFound",
		},
		"unknown metric blocks shrinking": {"0 0", metrics(halfOfCPU, memoryShare), 2, "FailedGetResourceMetric"},
		"unknown metric allows growing":   {"100m", metrics(halfOfCPU, memoryShare), 2, "ValidMetricFound"},
		"one container": {
			"100m", metrics(`{type: ContainerResource, resource: null, containerResource: {name: cpu, container: main, target: {type: AverageValue, averageValue: 40m}}}`),
			3, "ValidMetricFound",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, test.uses, noWindow, test.layer)
			plantest.Expect(t, "size", sizeAfter(c, 0), test.size)
			if !strings.Contains(reasons(c), test.reason) {
				t.Errorf("reasons are %q, want %s", reasons(c), test.reason)
			}
		})
	}
}

func TestShrinkingWaitsOutTheWindow(t *testing.T) {
	c := newCluster(t, "50m 50m 50m 50m")
	c.Advance(time.Hour)
	measure(c, "25m 25m 25m 25m")
	plantest.Expect(t, "early in the window", sizeAfter(c, 100*time.Second), 4)
	measure(c, "0 0 0 0")
	plantest.Expect(t, "late in it", sizeAfter(c, 199*time.Second), 4)
	plantest.Expect(t, "after it", sizeAfter(c, time.Second), 2)
	plantest.Expect(t, "after the next", sizeAfter(c, 100*time.Second), 1)
}

func TestPoliciesBoundTheRate(t *testing.T) {
	c := newCluster(t, "900m 900m", `spec: {behavior: {scaleUp: {selectPolicy: Min, policies: `+
		`[{type: Pods, value: 3, periodSeconds: 60}, {type: Percent, value: 100, periodSeconds: 60}]}}}`)
	plantest.Expect(t, "in the first minute", sizeAfter(c, 59*time.Second), 4)
	plantest.Expect(t, "in the second", sizeAfter(c, time.Second), 7)
	plantest.Expect(t, "event", c.Said("SuccessfulRescale")[0], "New size: 4; reason: cpu resource utilization (percentage of request) above target")
}

func TestTwoAutoscalersDoNotFight(t *testing.T) {
	c := newCluster(t, "900m")
	plantest.Put[*autoscaler](c, "rival", `spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: 2, maxReplicas: 2}`)
	plantest.Expect(t, "size", sizeAfter(c, time.Minute), 1)
	plantest.Expect(t, "warnings", len(c.Said("AmbiguousSelector")), 2)
	plantest.Delete[*autoscaler](c, "rival", metav1.DeleteOptions{})
	plantest.Expect(t, "size with one left", sizeAfter(c, 0), 4)
	plantest.Expect(t, "histories", len(plantest.All[*scalingHistory](c)), 1)
}
