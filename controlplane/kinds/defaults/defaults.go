// Package defaults fills in what a manifest leaves out, with the values of
// Kubernetes 1.34. Each function changes its argument and is safe to repeat.
package defaults

import (
	"math"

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
			capSize(&quantity)
			quantity.RoundUp(resource.Milli)
			list[name] = quantity
		}
	}
}

// capSize keeps a quantity within 64 bits, as the API's reference promises.
// Comparing "1e2000000000" with anything would spell out all of its digits.
func capSize(quantity *resource.Quantity) {
	switch {
	case quantity == nil:
	case quantity.IsZero():
		*quantity = resource.Quantity{Format: quantity.Format}
	case math.Abs(quantity.AsApproximateFloat64()) > math.MaxInt64:
		*quantity = *resource.NewQuantity(int64(quantity.Sign())*math.MaxInt64, resource.DecimalSI)
	}
}
