package kinds

import (
	"reflect"
	"slices"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"coracle/controlplane/annotations"
	"coracle/controlplane/kinds/compat"
	"coracle/controlplane/kinds/validation"
)

type validator[T any] func(object, old T) field.ErrorList

// A subresource is a way to change one part of an object that exists.
type subresource[T apiObject] struct {
	prepare  func(object, old T)
	validate validator[T]
	// toSpec marks a subresource that can bring in fields that are not implemented.
	toSpec bool
}

// typed returns the arguments of a rule as T. Old is nil on creation.
func typed[T apiObject](object, old runtime.Object) (T, T) {
	previous, _ := old.(T)
	return object.(T), previous
}

func (d declaration[T]) rules() Rules {
	return Rules{
		Prepare:  func(object, old runtime.Object) { d.prepareWrite(typed[T](object, old)) },
		Validate: func(object, old runtime.Object) field.ErrorList { return d.validateWrite(typed[T](object, old)) },
		Warnings: newWarnings,
	}
}

// newWarnings leaves out what was said when the old object was written.
func newWarnings(object, old runtime.Object) []string {
	lines := warnings(object)
	if old == nil || len(lines) == 0 {
		return lines
	}
	said := warnings(old)
	return slices.DeleteFunc(lines, func(line string) bool { return slices.Contains(said, line) })
}

func warnings(object runtime.Object) []string {
	return append(validation.Warnings(object.(metav1.Object)), compat.Warnings(object)...)
}

func (d declaration[T]) prepareWrite(object, old T) {
	var absent T
	creating := old == absent
	switch status := part(object, "Status"); {
	case !status.IsValid():
	case !creating:
		status.Set(part(old, "Status"))
	case !d.ownStatus:
		status.SetZero()
	}
	if d.prepare != nil {
		d.prepare(object, old)
	}
	switch {
	case d.generation == nil:
	case creating:
		object.SetGeneration(1)
	case d.generation(object, old):
		object.SetGeneration(old.GetGeneration() + 1)
	}
}

func (d declaration[T]) validateWrite(object, old T) (errs field.ErrorList) {
	var absent T
	switch {
	case old != absent:
		errs = validation.MetadataUpdate(object, old)
	case d.names != nil:
		errs = validation.Metadata(object, !d.clusterWide, d.names)
	default:
		errs = validation.Metadata(object, !d.clusterWide, apivalidation.NameIsDNSSubdomain)
	}
	if d.validate != nil {
		errs = append(errs, d.validate(object, old)...)
	}
	return slices.Concat(errs, annotations.Check(object, old == absent), compat.Refusals(object))
}

func (d declaration[T]) subresourceRules() map[string]Rules {
	rules := map[string]Rules{}
	if _, has := reflect.TypeFor[T]().Elem().FieldByName("Status"); has {
		rules["status"] = subresource[T]{prepare: keepSpec[T], validate: d.status}.rules()
	}
	for name, way := range d.subresources {
		rules[name] = way.rules()
	}
	return rules
}

func keepSpec[T any](object, old T) { part(object, "Spec").Set(part(old, "Spec")) }

func (s subresource[T]) rules() Rules {
	return Rules{
		Prepare: func(object, old runtime.Object) { s.prepare(object.(T), old.(T)) },
		Validate: func(object, old runtime.Object) field.ErrorList {
			errs := validation.MetadataUpdate(object.(T), old.(T))
			if s.validate != nil {
				errs = append(errs, s.validate(object.(T), old.(T))...)
			}
			if s.toSpec {
				errs = append(errs, compat.Refusals(object)...)
			}
			return errs
		},
		Warnings: func(object, old runtime.Object) []string {
			if s.toSpec {
				return newWarnings(object, old)
			}
			return nil
		},
	}
}
