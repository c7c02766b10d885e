package autoscaler

import (
	"errors"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/autoscaler/adapters"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

func TestAdaptersMetrics(t *testing.T) {
	const (
		custom   = "/apis/custom.metrics.k8s.io/v1beta1/namespaces/" + plantest.Namespace
		external = "/apis/external.metrics.k8s.io/v1beta1/namespaces/" + plantest.Namespace
		perPod   = `type: Pods, pods: {metric: {name: hits}, target: {type: AverageValue, averageValue: 30}}`
		podsPath = custom + "/pods/*/hits?labelSelector=app%3Dweb"
		object   = `type: Object, object: {metric: {name: hits}, target: {type: Value, value: 30}, describedObject: `
	)
	for name, test := range map[string]struct {
		metric, query, values string
		size                  int32
		reason                string
	}{
		"pods":            {perPod, podsPath, "p0=50 p1=40", 3, "ValidMetricFound"},
		"a pod unknown":   {perPod, podsPath, "p0=50", 2, "ValidMetricFound"},
		"no adapter":      {perPod, podsPath, "", 2, "FailedGetPodsMetric"},
		"not asked yet":   {perPod, "another", "p0=900", 2, "SucceededGetScale"},
		"object":          {object + `{apiVersion: apps/v1, kind: Deployment, name: db}}`, custom + "/deployments.apps/db/hits", "db=75", 5, "ValidMetricFound"},
		"other namespace": {object + `{apiVersion: v1, kind: Namespace, name: other}}`, custom + "/metrics/hits", "own=10", 1, "ValidMetricFound"},
		"external": {
			`type: External, external: {metric: {name: queue, selector: {matchLabels: {q: a}}}, target: {type: AverageValue, averageValue: 30}}`,
			external + "/queue?labelSelector=q%3Da", "=50 =50", 4, "ValidMetricFound",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, "0 0", noWindow, `spec: {metrics: [{resource: null, `+test.metric+`}]}`)
			var answer adapters.Answer
			for pair := range strings.FieldsSeq(test.values) {
				about, value, _ := strings.Cut(pair, "=")
				answer.Items = append(answer.Items, adapters.Item{DescribedObject: struct{ Name string }{about}, Value: resource.MustParse(value)})
			}
			if test.values == "" {
				answer.Err = errors.New("no APIService")
			}
			key := view.KeyFor[*autoscaler](plantest.Namespace, "web")
			c.View.Put(&adapters.Answers{ObjectMeta: metav1.ObjectMeta{Name: key.String()}, ByQuery: map[string]adapters.Answer{test.query: answer}})
			plantest.Expect(t, "size", sizeAfter(c, restAfterReport), test.size)
			if !strings.Contains(reasons(c), test.reason) {
				t.Errorf("reasons are %q, want %s", reasons(c), test.reason)
			}
		})
	}
}
