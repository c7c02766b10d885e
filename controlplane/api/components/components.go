// Package components serves `kubectl get componentstatuses`. The scheduler and the
// controllers run in the server that answers, and work for as long as its store does.
package components

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/api/endpoint"
)

const resource = "componentstatuses"

// Endpoint reports what check, a probe of the store, says.
func Endpoint(check func(context.Context) error) endpoint.Endpoint {
	return endpoint.Endpoint{
		Resource: corev1.SchemeGroupVersion.WithResource(resource), Kind: corev1.SchemeGroupVersion.WithKind("ComponentStatus"),
		ShortNames: []string{"cs"}, Verbs: []string{"get", "list"}, Warning: "v1 ComponentStatus is deprecated in v1.19+", Storage: statuses(check),
	}
}

type statuses func(context.Context) error

func (statuses) New() runtime.Object     { return &corev1.ComponentStatus{} }
func (statuses) NewList() runtime.Object { return &corev1.ComponentStatusList{} }

func (check statuses) all(ctx context.Context) (all []corev1.ComponentStatus) {
	health := corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionTrue, Message: "ok"}
	if err := check(ctx); err != nil {
		health = corev1.ComponentCondition{Type: corev1.ComponentHealthy, Status: corev1.ConditionFalse, Error: err.Error()}
	}
	for _, name := range []string{"controller-manager", "etcd-0", "scheduler"} {
		all = append(all, corev1.ComponentStatus{ObjectMeta: metav1.ObjectMeta{Name: name}, Conditions: []corev1.ComponentCondition{health}})
	}
	return all
}

func (check statuses) List(ctx context.Context, _ *metainternalversion.ListOptions) (runtime.Object, error) {
	return &corev1.ComponentStatusList{Items: check.all(ctx)}, nil
}

func (check statuses) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	for _, status := range check.all(ctx) {
		if status.Name == name {
			return &status, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource(resource), name)
}

func (statuses) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	rows, err := metatable.MetaToTableRow(object, func(item runtime.Object, _ metav1.Object, name, _ string) ([]any, error) {
		health, word := item.(*corev1.ComponentStatus).Conditions[0], "Unhealthy"
		if health.Status == corev1.ConditionTrue {
			word = "Healthy"
		}
		return []any{name, word, health.Message, health.Error}, nil
	})
	return &metav1.Table{Rows: rows, ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name"}, {Name: "Status", Type: "string"}, {Name: "Message", Type: "string"}, {Name: "Error", Type: "string"},
	}}, err
}
