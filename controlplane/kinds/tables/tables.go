// Package tables holds the columns that "kubectl get" prints for each kind.
package tables

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
)

const (
	none    = "<none>"
	unset   = "<unset>"
	unknown = "<unknown>"
)

// A Column shows one fact about objects of type T.
type Column[T any] struct {
	metav1.TableColumnDefinition
	Cell func(T) any
}

// A Table lists columns in the order they are printed.
type Table[T any] []Column[T]

func column[T, V any](name, cellType string, cell func(T) V) Column[T] {
	return Column[T]{metav1.TableColumnDefinition{Name: name, Type: cellType}, func(object T) any { return cell(object) }}
}

func text[T any, S ~string](name string, cell func(T) S) Column[T] {
	return column(name, "string", func(object T) string { return string(cell(object)) })
}

func number[T any, N int | int32 | int64](name string, cell func(T) N) Column[T] {
	return column(name, "integer", func(object T) int64 { return int64(cell(object)) })
}

func flag[T any](name string, cell func(T) bool) Column[T] { return column(name, "boolean", cell) }

// wide makes a column show only with -o wide.
func (c Column[T]) wide() Column[T] {
	c.Priority = 1
	return c
}

func name[T metav1.Object]() Column[T] {
	c := text("Name", T.GetName)
	c.Format = "name"
	return c
}

func age[T metav1.Object]() Column[T] {
	return text("Age", func(object T) string { return since(object.GetCreationTimestamp().Time) })
}

// aged returns the usual table: the name, the narrow columns, the age, then the wide ones.
func aged[T metav1.Object](columns ...Column[T]) Table[T] {
	var narrow, wide Table[T]
	for _, c := range columns {
		if c.Priority == 0 {
			narrow = append(narrow, c)
		} else {
			wide = append(wide, c)
		}
	}
	return slices.Concat(Table[T]{name[T]()}, narrow, Table[T]{age[T]()}, wide)
}

func since(t time.Time) string {
	if t.IsZero() {
		return unknown
	}
	return duration.HumanDuration(time.Since(t))
}

// joined lists one fact about each item, with commas.
func joined[T any](items []T, fact func(T) string) string {
	facts := make([]string, len(items))
	for i, item := range items {
		facts[i] = fact(item)
	}
	return strings.Join(facts, ",")
}

func orNone(s string) string { return cmp.Or(s, none) }

// terminating returns the phase of an object that is not being deleted.
func terminating[S ~string](object metav1.Object, phase S) string {
	if object.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return string(phase)
}

func containerNames(spec *corev1.PodSpec) string {
	return joined(spec.Containers, func(c corev1.Container) string { return c.Name })
}

func containerImages(spec *corev1.PodSpec) string {
	return joined(spec.Containers, func(c corev1.Container) string { return c.Image })
}

// with adds columns after the age.
func (t Table[T]) with(columns ...Column[T]) Table[T] { return append(t, columns...) }
