package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"coracle/controlplane/kinds"
)

// A table lays out a kind's objects for `kubectl get`.
type table struct{ kind *kinds.Kind }

func (t table) ConvertToTable(_ context.Context, object, options runtime.Object) (*metav1.Table, error) {
	rows, err := metatable.MetaToTableRow(object, func(item runtime.Object, _ metav1.Object, _, _ string) ([]any, error) {
		return t.kind.Cells(item), nil
	})
	result := &metav1.Table{Rows: rows}
	if asked, ok := options.(*metav1.TableOptions); !ok || asked == nil || !asked.NoHeaders {
		result.ColumnDefinitions = t.kind.Columns
	}
	if single, ok := object.(metav1.Object); ok {
		result.ResourceVersion = single.GetResourceVersion()
	} else if list, err := meta.ListAccessor(object); err == nil {
		result.ResourceVersion, result.Continue = list.GetResourceVersion(), list.GetContinue()
		result.RemainingItemCount = list.GetRemainingItemCount()
	}
	return result, err
}
