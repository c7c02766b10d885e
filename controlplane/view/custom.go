package view

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// AnyCustomKind makes a Tracker follow the objects of every definition.
const AnyCustomKind = "*.*"

// isCustom relies on the dot that every definition's name has, and no Go type's.
func (k Key) isCustom() bool { return strings.Contains(k.Kind, ".") }

// Custom is an object of a CustomResourceDefinition, in the version that it is stored in.
// Of a write to it, the owner references, the finalizers and Resize count.
type Custom struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            json.RawMessage `json:"status"`
	// Definition is the name of the definition, like "widgets.example.com". It is the Kind of the object's Key.
	Definition string `json:"-"`
	// Resize, if set, is the replica count to write through the scale subresource.
	Resize *int32 `json:"-"`
}

// DeepCopyObject shares Spec and Status, which nothing changes.
func (c *Custom) DeepCopyObject() runtime.Object {
	copied := *c
	c.DeepCopyInto(&copied.ObjectMeta)
	return &copied
}

// OfKind returns the objects whose keys have a Kind: a namespace's, or with "" all of them.
func (r *Reader) OfKind(kind, namespace string) []Object {
	if namespace == "" {
		return list[Object](r, bucket{index: byKind, kind: kind})
	}
	return list[Object](r, bucket{byNamespace, kind, namespace, ""})
}
