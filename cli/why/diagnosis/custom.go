package diagnosis

import (
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// conditions reads the usual signs of health in a kind that has no diagnosis of its own.
func (e *exam) conditions(object *unstructured.Unstructured) []Finding {
	list, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions") // another shape says nothing
	for _, item := range list {
		c, _ := item.(tree)
		if kind := c["type"]; c["status"] == "False" && (kind == "Ready" || kind == "Available" || kind == "Established") {
			cause := fmt.Sprintf("its condition %s is False", kind)
			for _, field := range []string{"reason", "message"} {
				if text, _ := c[field].(string); text != "" {
					cause += ": " + text
				}
			}
			return about(object, Finding{Reason: "NotReady", Problem: "not ready", Cause: cause, Fix: e.edit(object)})
		}
	}
	return nil
}
