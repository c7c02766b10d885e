package validation

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func resources(p place, asked *corev1.ResourceRequirements) {
	resourceList(p.at("limits"), asked.Limits)
	resourceList(p.at("requests"), asked.Requests)
	for _, name := range slices.Sorted(maps.Keys(asked.Requests)) {
		request := asked.Requests[name]
		switch limit, limited := asked.Limits[name]; {
		case !limited:
			p.at("limits").requiredIf(!overcommittable(name), "Limit must be set for non overcommitable resources")
		case !overcommittable(name) && request.Cmp(limit) != 0:
			p.at("requests").invalid(request.String(), fmt.Sprintf("must be equal to %s limit of %s", name, &limit))
		case request.Cmp(limit) > 0:
			p.at("requests").invalid(request.String(), fmt.Sprintf("must be less than or equal to %s limit of %s", name, &limit))
		}
	}
}

func overcommittable(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

func resourceList(p place, list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		p, quantity := p.key(string(name)), list[name]
		nonNegative(p, &quantity)
		p.invalidIf(quantity.AsApproximateFloat64() > MaxResource, quantity.String(), "must be no more than 1P, which is Coracle's limit")
		if overcommittable(name) {
			continue
		}
		p.is(string(name), labelKey)
		if strings.Contains(string(name), "/") {
			p.invalidIf(quantity.MilliValue()%1000 != 0, quantity.String(), "must be an integer")
		} else {
			p.invalidIf(!strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix), name, "must be a standard resource for containers")
		}
	}
}

func nonNegative(p place, quantity *resource.Quantity) {
	if quantity.Sign() < 0 {
		p.invalid(quantity.String(), "must be greater than or equal to 0")
	}
}

func positive(p place, quantity *resource.Quantity) {
	if quantity.Sign() <= 0 {
		p.invalid(quantity.String(), "must be greater than zero")
	}
}
