package enrol

import "k8s.io/apimachinery/pkg/util/validation"

// NameFaults says why a node cannot have the name, which is also the value of its hostname label.
func NameFaults(name string) []string {
	return append(validation.IsDNS1123Subdomain(name), validation.IsValidLabelValue(name)...)
}
