// Package metrics serves metrics.k8s.io, which `kubectl top` reads, from the usage
// that the gateway keeps in the view.
package metrics

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"
	quota "k8s.io/apiserver/pkg/quota/v1"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/view"
)

// Endpoints returns the resources nodes and pods.
func Endpoints(cluster *view.View) []endpoint.Endpoint {
	return []endpoint.Endpoint{
		serve[*metricsv1beta1.NodeMetrics, *corev1.Node](cluster, "nodes", &metricsv1beta1.NodeMetricsList{}),
		serve[*metricsv1beta1.PodMetrics, *corev1.Pod](cluster, "pods", &metricsv1beta1.PodMetricsList{}),
	}
}

func serve[Usage, Subject view.Object](cluster *view.View, name string, list runtime.Object) endpoint.Endpoint {
	resource := metricsv1beta1.SchemeGroupVersion.WithResource(name)
	return endpoint.Endpoint{
		Resource: resource, Kind: metricsv1beta1.SchemeGroupVersion.WithKind(view.KindOf[Usage]()),
		Namespaced: name == "pods", Verbs: []string{"get", "list"},
		Storage: storage[Usage, Subject]{cluster, resource.GroupResource(), list},
	}
}

// A storage serves the Usage of each Subject that exists, under the subject's labels.
type storage[Usage, Subject view.Object] struct {
	view     *view.View
	resource schema.GroupResource
	list     runtime.Object
}

func (s storage[Usage, Subject]) NewList() runtime.Object { return s.list.DeepCopyObject() }

func (s storage[Usage, Subject]) usageOf(r *view.Reader, namespace, name string) runtime.Object {
	subject := r.Object(view.Key{Kind: view.KindOf[Subject](), Namespace: namespace, Name: name})
	usage := r.Object(view.Key{Kind: view.KindOf[Usage](), Namespace: namespace, Name: name})
	if subject == nil || usage == nil {
		return nil
	}
	own := usage.(runtime.Object).DeepCopyObject()
	own.(view.Object).SetLabels(subject.GetLabels())
	own.(view.Object).SetCreationTimestamp(metav1.Now())
	return own
}

func (s storage[Usage, Subject]) Get(ctx context.Context, name string, _ *metav1.GetOptions) (usage runtime.Object, _ error) {
	if s.view.Read(func(r *view.Reader) { usage = s.usageOf(r, request.NamespaceValue(ctx), name) }); usage == nil {
		return nil, apierrors.NewNotFound(s.resource, name)
	}
	return usage, nil
}

func (s storage[Usage, Subject]) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	var items []runtime.Object
	s.view.Read(func(r *view.Reader) {
		for _, subject := range view.All[Subject](r) {
			if !picks(request.NamespaceValue(ctx), options, subject) {
				continue
			}
			if usage := s.usageOf(r, subject.GetNamespace(), subject.GetName()); usage != nil {
				items = append(items, usage)
			}
		}
	})
	list := s.NewList()
	return list, meta.SetList(list, items)
}

func picks(namespace string, options *metainternalversion.ListOptions, subject view.Object) bool {
	names := fields.Set{"metadata.namespace": subject.GetNamespace(), "metadata.name": subject.GetName()}
	return (namespace == "" || namespace == subject.GetNamespace()) &&
		(options.LabelSelector == nil || options.LabelSelector.Matches(labels.Set(subject.GetLabels()))) &&
		(options.FieldSelector == nil || options.FieldSelector.Matches(names))
}

func (storage[Usage, Subject]) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	rows, err := metatable.MetaToTableRow(object, func(item runtime.Object, _ metav1.Object, name, _ string) ([]any, error) {
		used, window := total(item)
		return []any{name, used.Cpu().String(), used.Memory().String(), window.String()}, nil
	})
	return &metav1.Table{Rows: rows, ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name"}, {Name: "cpu", Type: "string", Format: "quantity"},
		{Name: "memory", Type: "string", Format: "quantity"}, {Name: "Window", Type: "string", Format: "duration"},
	}}, err
}

func total(usage runtime.Object) (used corev1.ResourceList, window time.Duration) {
	if node, isNode := usage.(*metricsv1beta1.NodeMetrics); isNode {
		return node.Usage, node.Window.Duration
	}
	pod := usage.(*metricsv1beta1.PodMetrics)
	for _, container := range pod.Containers {
		used = quota.Add(used, container.Usage)
	}
	return used, pod.Window.Duration
}
