// Package validation finds what is wrong with a defaulted object, and says so
// with the field's path, as Kubernetes 1.34 does. Each kind has one function of
// the object and its stored form, which is nil on creation. Fields that are
// valid but not implemented are package compat's business.
package validation

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A place is a field of the object being checked, where faults can be recorded.
type place struct {
	path *field.Path
	errs *field.ErrorList
}

// A form lists the ways in which a string is malformed.
type form = func(string) []string

var (
	dnsLabel   form = forms.IsDNS1123Label
	dnsName    form = forms.IsDNS1123Subdomain
	labelKey   form = content.IsLabelKey
	labelValue form = content.IsLabelValue
)

// root returns the top of an object. Its faults gather in errs.
func root(errs *field.ErrorList) place { return place{errs: errs} }

func (p place) at(name string, more ...string) place {
	return place{p.path.Child(name, more...), p.errs}
}
func (p place) index(i int) place    { return place{p.path.Index(i), p.errs} }
func (p place) key(key string) place { return place{p.path.Key(key), p.errs} }

func (p place) add(errs ...*field.Error) {
	*p.errs = append(*p.errs, errs[:min(len(errs), MaxErrors-len(*p.errs))]...)
}

func (p place) invalid(value any, why string) { p.add(field.Invalid(p.path, value, why)) }
func (p place) required(why string)           { p.add(field.Required(p.path, why)) }
func (p place) forbidden(why string)          { p.add(field.Forbidden(p.path, why)) }

func (p place) invalidIf(wrong bool, value any, why string) {
	if wrong {
		p.invalid(value, why)
	}
}

func (p place) requiredIf(missing bool, why string) {
	if missing {
		p.required(why)
	}
}

func (p place) forbiddenIf(wrong bool, why string) {
	if wrong {
		p.forbidden(why)
	}
}

// present requires a string, and reports whether it is there.
func (p place) present(value string) bool {
	p.requiredIf(value == "", "")
	return value != ""
}

func (p place) fails(value any, reasons []string) {
	for _, reason := range reasons {
		p.invalid(value, reason)
	}
}

func (p place) is(value string, f form) { p.fails(value, f(value)) }

func (p place) needs(value string, f form) {
	if p.present(value) {
		p.is(value, f)
	}
}

func (p place) mayBe(value string, f form) {
	if value != "" {
		p.is(value, f)
	}
}

func (p place) immutable(value, old any) {
	p.add(apivalidation.ValidateImmutableField(value, old, p.path)...)
}

func (p place) ip(address string) {
	p.add(forms.IsValidIPForLegacyField(p.path, address, true, nil)...)
}
func (p place) cidr(block string) {
	p.add(forms.IsValidCIDRForLegacyField(p.path, block, true, nil)...)
}
func (p place) port(number int32) { p.fails(number, forms.IsValidPortNum(int(number))) }

func (p place) labels(labels map[string]string) {
	p.add(metavalidation.ValidateLabels(labels, p.path)...)
}

func (p place) selector(selector *metav1.LabelSelector) {
	p.add(metavalidation.ValidateLabelSelector(selector, metavalidation.LabelSelectorValidationOptions{}, p.path)...)
}

// atMost reports whether a list is short enough to look into.
func (p place) atMost(length, limit int) bool {
	if length > limit {
		p.add(field.TooMany(p.path, length, limit))
	}
	return length <= limit
}

// exactlyOne checks that one of a union's members is set.
func (p place) exactlyOne(what string, set ...bool) {
	count := len(slices.DeleteFunc(set, func(s bool) bool { return !s }))
	p.requiredIf(count == 0, "must specify a "+what)
	p.forbiddenIf(count > 1, "may not specify more than 1 "+what)
}

func oneOf[S ~string](p place, value S, allowed ...S) {
	switch {
	case slices.Contains(allowed, value):
	case value == "":
		p.required("")
	default:
		p.add(field.NotSupported(p.path, value, allowed))
	}
}

func mayBeOneOf[S ~string](p place, value *S, allowed ...S) {
	if value != nil {
		oneOf(p, *value, allowed...)
	}
}

func unique[T comparable](p place, seen sets.Set[T], value T) {
	if seen.Has(value) {
		p.add(field.Duplicate(p.path, value))
	}
	seen.Insert(value)
}

// The checks of numbers take pointers, and pass a number that is absent.
type integer interface{ ~int32 | ~int64 }

func atLeast[N integer](p place, value *N, least N) {
	if value != nil && *value < least {
		p.invalid(*value, fmt.Sprintf("must be greater than or equal to %d", least))
	}
}

func between[N integer](p place, value *N, least, most N) {
	if value != nil && (*value < least || *value > most) {
		p.invalid(*value, forms.InclusiveRangeError(int(least), int(most)))
	}
}

// each checks every item of a list at its index.
func each[T any](p place, items []T, check func(place, *T)) {
	for i := range items {
		check(p.index(i), &items[i])
	}
}

// ifSet checks an optional field that is present.
func ifSet[T any](p place, value *T, check func(place, *T)) {
	if value != nil {
		check(p, value)
	}
}
