// Package compat knows which fields of the API Coracle does not implement. Such
// a field is refused or, where it is only a hint, draws a warning; none is
// ignored. One table drives both that and the manual's compatibility page.
package compat

import (
	"reflect"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Refusals returns an error for each field of a defaulted object that cannot be honoured.
func Refusals(object any) (errs field.ErrorList) {
	find(object, func(r *rule, path *field.Path) {
		if r.verdict == refused {
			errs = append(errs, field.Forbidden(path, "not supported by Coracle: "+r.why))
		}
	})
	return errs
}

// Warnings returns a line for each field of a defaulted object that is stored to no effect.
func Warnings(object any) (lines []string) {
	find(object, func(r *rule, path *field.Path) {
		if r.verdict == warned {
			lines = append(lines, path.String()+": has no effect in Coracle: "+r.why)
		}
	})
	return lines
}

type verdict int

const (
	refused verdict = iota
	warned
)

// A rule says what becomes of some fields, and why.
type rule struct {
	verdict verdict
	why     string
	targets []target
}

// A target is a field of one type, wherever that type occurs in an object.
type target struct {
	owner reflect.Type
	field string // its JSON name
	// only says, for the manual, which of the field's values are meant.
	only string
	// when narrows the target to some of the owners that have the field set.
	when func(owner reflect.Value) bool
	// keys narrows a map to the keys that it returns.
	keys func(owner reflect.Value) []string
}

func refuse(why string, targets ...[]target) *rule {
	return &rule{refused, why, slices.Concat(targets...)}
}
func warn(why string, targets ...[]target) *rule {
	return &rule{warned, why, slices.Concat(targets...)}
}

// set targets fields of T, whatever their value.
func set[T any](names ...string) []target {
	targets := make([]target, len(names))
	for i, name := range names {
		targets[i] = target{owner: reflect.TypeFor[T](), field: name}
	}
	return targets
}

// setTo targets a field of T when it has certain values.
func setTo[T any](name, only string, when func(*T) bool) []target {
	return []target{{owner: reflect.TypeFor[T](), field: name, only: only, when: func(owner reflect.Value) bool {
		return when(owner.Addr().Interface().(*T))
	}}}
}

// keyed targets the keys of a map in T that match one of the names.
func keyed[T any, M ~map[K]V, K ~string, V any](name string, of func(*T) M, names ...string) []target {
	only := "`" + strings.Join(names, "`, `") + "`"
	return []target{{owner: reflect.TypeFor[T](), field: name, only: only, keys: func(owner reflect.Value) (keys []string) {
		for key := range of(owner.Addr().Interface().(*T)) {
			if slices.ContainsFunc(names, func(name string) bool { return matches(string(key), name) }) {
				keys = append(keys, string(key))
			}
		}
		slices.Sort(keys)
		return keys
	}}}
}

// matches compares a key with a name, which may end in *.
func matches(key, name string) bool {
	prefix, open := strings.CutSuffix(name, "*")
	return key == name || open && strings.HasPrefix(key, prefix)
}

func annotated(names ...string) []target {
	return keyed("annotations", func(meta *metav1.ObjectMeta) map[string]string { return meta.Annotations }, names...)
}
