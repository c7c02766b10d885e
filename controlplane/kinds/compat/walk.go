package compat

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A route lists the fields of a struct that a rule targets or that lead to one
// that does, so that a walk visits nothing else.
type route []step

type step struct {
	index  int
	name   string // empty for an inlined struct
	checks []check
	next   route
}

type check struct {
	rule *rule
	target
}

// routes caches the route of each kind.
var routes sync.Map

// maxFindings bounds the answer to an object that repeats a field without end.
const maxFindings = 100

// find reports each field of an object that a rule targets.
func find(object any, report func(*rule, *field.Path)) {
	value := reflect.ValueOf(object).Elem()
	cached, ok := routes.Load(value.Type())
	if !ok {
		cached, _ = routes.LoadOrStore(value.Type(), routeOf(value.Type()))
	}
	found := 0
	cached.(route).walk(value, nil, func(r *rule, path *field.Path) {
		if found++; found <= maxFindings {
			report(r, path)
		}
	})
}

var ephemeralContainer = reflect.TypeFor[corev1.EphemeralContainerCommon]()

// routeOf does not follow a type into itself: only a definition's schema does that, and no rule is about it.
func routeOf(t reflect.Type, within ...reflect.Type) (steps route) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t == ephemeralContainer {
		t = reflect.TypeFor[corev1.Container]()
	}
	if t.Kind() != reflect.Struct || slices.Contains(within, t) {
		return nil
	}
	for declared := range t.Fields() {
		name, tagged := jsonName(declared)
		if !tagged || name == "status" {
			continue
		}
		if s := (step{declared.Index[0], name, checksOf(t, name), routeOf(declared.Type, append(within, t)...)}); len(s.checks)+len(s.next) > 0 {
			steps = append(steps, s)
		}
	}
	return steps
}

func jsonName(declared reflect.StructField) (name string, tagged bool) {
	tag, tagged := declared.Tag.Lookup("json")
	name, _, _ = strings.Cut(tag, ",")
	return name, tagged && name != "-"
}

func checksOf(owner reflect.Type, name string) (checks []check) {
	for _, r := range table {
		for _, t := range r.targets {
			if t.owner == owner && t.field == name {
				checks = append(checks, check{r, t})
			}
		}
	}
	return checks
}

func (r route) walk(value reflect.Value, path *field.Path, report func(*rule, *field.Path)) {
	switch {
	case len(r) == 0:
	case value.Kind() == reflect.Pointer:
		r.walk(value.Elem(), path, report)
	case value.Kind() == reflect.Slice:
		for i := range value.Len() {
			r.walk(value.Index(i), path.Index(i), report)
		}
	case value.Type() == ephemeralContainer:
		r.walk(value.Addr().Convert(reflect.TypeFor[*corev1.Container]()), path, report)
	default:
		for _, s := range r {
			s.take(value, path, report)
		}
	}
}

func (s step) take(owner reflect.Value, path *field.Path, report func(*rule, *field.Path)) {
	value := owner.Field(s.index)
	if isEmpty(value) {
		return
	}
	if s.name != "" {
		path = path.Child(s.name)
	}
	for _, c := range s.checks {
		switch {
		case c.keys != nil:
			for _, key := range c.keys(owner) {
				report(c.rule, path.Key(key))
			}
		case c.when == nil || c.when(owner):
			report(c.rule, path)
		}
	}
	s.next.walk(value, path, report)
}

// isEmpty also holds for "[]" and "{}" in place of a list or a map, which ask for nothing.
func isEmpty(value reflect.Value) bool {
	switch value.Kind() {
	case reflect.Slice, reflect.Map:
		return value.Len() == 0
	case reflect.Struct:
		return false
	}
	return value.IsZero()
}
