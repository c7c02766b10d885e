// Package defaults fills in what a manifest leaves out, with the values of
// Kubernetes 1.34. Each function changes its argument and is safe to repeat.
package defaults

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// value sets a field that holds its zero value.
func value[T comparable](field *T, fallback T) {
	var zero T
	if *field == zero {
		*field = fallback
	}
}

// pointer sets an optional field that is absent, and returns what it then points at.
func pointer[T any](field **T, fallback T) *T {
	if *field == nil {
		*field = new(fallback)
	}
	return *field
}

// roundUp drops precision beyond thousandths.
func roundUp(lists ...corev1.ResourceList) {
	for _, list := range lists {
		for name, quantity := range list {
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}
