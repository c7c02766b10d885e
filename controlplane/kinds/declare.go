package kinds

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds/tables"
)

// apiObject is a pointer to an API type.
type apiObject interface {
	comparable
	runtime.Object
	metav1.Object
}

// A declaration is the typed form of a Kind. What it leaves out does nothing.
// Where a function takes an old object, that is nil on creation.
type declaration[T apiObject] struct {
	resource    string
	list        runtime.Object
	short       string
	inAll       bool // listed by "kubectl get all"
	clusterWide bool
	// names is the form of the objects' names; a DNS subdomain if nil.
	names apivalidation.ValidateNameFunc
	// generation reports whether a change counts as a new generation. If it is
	// nil, the kind has none.
	generation func(object, old T) bool
	// ownStatus lets whoever creates an object give it a status.
	ownStatus bool
	habits    Habits

	defaults func(T)
	prepare  func(object, old T)
	validate validator[T]
	// status validates writes through the status subresource, which every type
	// with a Status field has.
	status       validator[T]
	subresources map[string]subresource[T]
	scale        *scale[T]
	fields       func(T) fields.Set
	gracePeriod  func(object T, asked *int64) int64
	table        tables.Table[T]
}

type scale[T any] struct {
	wanted  func(T) **int32
	current func(T) (replicas int32, selector *metav1.LabelSelector)
}

// A declarer is a declaration of any type.
type declarer interface {
	kind(version schema.GroupVersion) *Kind
}

func (d declaration[T]) kind(version schema.GroupVersion) *Kind {
	objectType := reflect.TypeFor[T]().Elem()
	k := &Kind{
		GroupVersion: version, Name: objectType.Name(), Resource: d.resource, Namespaced: !d.clusterWide,
		New: maker(objectType), NewList: maker(reflect.TypeOf(d.list).Elem()),
		Default: func(object runtime.Object) {
			if d.defaults != nil {
				d.defaults(object.(T))
			}
		},
		Rules: d.rules(), Subresources: d.subresourceRules(), Scale: d.scale.untyped(),
		Fields: d.selectable, Habits: d.habits, Cells: d.cells,
	}
	if d.short != "" {
		k.ShortNames = []string{d.short}
	}
	if d.inAll {
		k.Categories = []string{"all"}
	}
	if d.gracePeriod != nil {
		k.GracePeriod = func(object runtime.Object, asked *int64) int64 { return d.gracePeriod(object.(T), asked) }
	}
	for _, column := range d.table {
		k.Columns = append(k.Columns, column.TableColumnDefinition)
	}
	return k
}

func maker(t reflect.Type) func() runtime.Object {
	return func() runtime.Object { return reflect.New(t).Interface().(runtime.Object) }
}

func (d declaration[T]) selectable(untyped runtime.Object) fields.Set {
	object, set := untyped.(T), fields.Set{}
	if d.fields != nil {
		set = d.fields(object)
	}
	set["metadata.name"] = object.GetName()
	if !d.clusterWide {
		set["metadata.namespace"] = object.GetNamespace()
	}
	return set
}

func (d declaration[T]) cells(object runtime.Object) []any {
	cells := make([]any, len(d.table))
	for i, column := range d.table {
		cells[i] = column.Cell(object.(T))
	}
	return cells
}

func (s *scale[T]) untyped() *Scale {
	if s == nil {
		return nil
	}
	return &Scale{
		Get: func(object runtime.Object) (int32, int32, string) {
			current, selector := s.current(object.(T))
			return **s.wanted(object.(T)), current, metav1.FormatLabelSelector(selector)
		},
		Set: func(object runtime.Object, wanted int32) { *s.wanted(object.(T)) = &wanted },
	}
}

// part returns an object's Spec or Status, which is invalid if it has none.
func part(object any, name string) reflect.Value {
	return reflect.ValueOf(object).Elem().FieldByName(name)
}

func specChanged[T any](object, old T) bool {
	return differ(part(object, "Spec").Addr().Interface(), part(old, "Spec").Addr().Interface())
}

// differ tries the exact comparison first because it is several times faster.
func differ(a, b any) bool { return !reflect.DeepEqual(a, b) && !equality.Semantic.DeepEqual(a, b) }
