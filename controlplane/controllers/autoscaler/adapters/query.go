package adapters

import (
	"fmt"
	"net/url"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"coracle/controlplane/controllers/definition"
	"coracle/controlplane/kinds"
	"coracle/controlplane/view"
)

const customGroup, externalGroup = "custom.metrics.k8s.io", "external.metrics.k8s.io"

// Serves says whether a metric comes from an adapter.
func Serves(metric autoscalingv2.MetricSpec) bool {
	return metric.Pods != nil || metric.Object != nil || metric.External != nil
}

// Query returns the path, with its parameters, of such a metric of the workload that has the pods.
func Query(r *view.Reader, namespace, pods string, spec autoscalingv2.MetricSpec) (string, error) {
	root, selectorName := "/apis/"+customGroup+"/v1beta1", "metricLabelSelector"
	if view.Get[*apiregistrationv1.APIService](r, "", "v1beta2."+customGroup) != nil {
		root = "/apis/" + customGroup + "/v1beta2"
	}
	var metric autoscalingv2.MetricIdentifier
	subject, parameters := "", url.Values{}
	switch {
	case spec.Pods != nil:
		metric, subject = spec.Pods.Metric, "pods/*/"
		parameters.Set("labelSelector", pods)
	case spec.Object != nil:
		metric, subject = spec.Object.Metric, subjectOf(r, spec.Object.DescribedObject)
	default:
		metric, root, selectorName = spec.External.Metric, "/apis/"+externalGroup+"/v1beta1", "labelSelector"
	}
	if metric.Selector != nil {
		selector, err := metav1.LabelSelectorAsSelector(metric.Selector)
		if err != nil {
			return "", fmt.Errorf("the selector of metric %s: %w", metric.Name, err)
		}
		parameters.Set(selectorName, selector.String())
	}
	return strings.TrimSuffix(root+"/namespaces/"+namespace+"/"+subject+url.PathEscape(metric.Name)+"?"+parameters.Encode(), "?"), nil
}

// subjectOf takes any namespace for the autoscaler's own, so that it reads no other's metrics.
func subjectOf(r *view.Reader, ref autoscalingv2.CrossVersionObjectReference) string {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	if kind.GroupKind() == (schema.GroupKind{Kind: "Namespace"}) {
		return "metrics/"
	}
	return url.PathEscape(resourceOf(r, kind).String()) + "/" + url.PathEscape(ref.Name) + "/"
}

func resourceOf(r *view.Reader, kind schema.GroupVersionKind) schema.GroupResource {
	for _, stored := range kinds.All() {
		if stored.Name == kind.Kind && stored.GroupVersion.Group == kind.Group {
			return schema.GroupResource{Group: kind.Group, Resource: stored.Resource}
		}
	}
	if crd := definition.Of(r, kind.GroupKind()); crd != nil {
		return schema.ParseGroupResource(crd.Name)
	}
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.GroupResource()
}
