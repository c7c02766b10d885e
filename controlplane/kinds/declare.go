package kinds

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// object is a pointer to an API type.
type object interface {
	comparable
	runtime.Object
	metav1.Object
}

// declaration is the typed form of a Kind. What it leaves out does nothing.
type declaration[T object] struct {
	version     schema.GroupVersion
	resource    string
	list        runtime.Object
	short       string
	inAll       bool // listed by "kubectl get all"
	clusterWide bool

	defaults func(T)
}

func (d declaration[T]) kind() *Kind {
	objectType, listType := reflect.TypeFor[T]().Elem(), reflect.TypeOf(d.list).Elem()
	k := &Kind{
		GroupVersion: d.version, Name: objectType.Name(), Resource: d.resource, Namespaced: !d.clusterWide,
		New:     func() runtime.Object { return reflect.New(objectType).Interface().(runtime.Object) },
		NewList: func() runtime.Object { return reflect.New(listType).Interface().(runtime.Object) },
		Default: func(o runtime.Object) {
			if d.defaults != nil {
				d.defaults(o.(T))
			}
		},
		Fields: func(o runtime.Object) fields.Set {
			return fields.Set{"metadata.name": o.(T).GetName(), "metadata.namespace": o.(T).GetNamespace()}
		},
		Columns: []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}},
		Cells:   func(o runtime.Object) []any { return []any{o.(T).GetName()} },
	}
	if d.short != "" {
		k.ShortNames = []string{d.short}
	}
	if d.inAll {
		k.Categories = []string{"all"}
	}
	k.Rules = Rules{
		Prepare:  func(_, _ runtime.Object) {},
		Validate: func(_, _ runtime.Object) field.ErrorList { return nil },
		Warnings: func(_, _ runtime.Object) []string { return nil },
	}
	if _, ok := objectType.FieldByName("Status"); ok {
		k.Subresources = map[string]Rules{"status": k.Rules}
	}
	return k
}
