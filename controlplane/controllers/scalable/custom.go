package scalable

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"

	"coracle/controlplane/controllers/definition"
	"coracle/controlplane/kinds"
	"coracle/controlplane/view"
)

var customScale = &kinds.Scale{Set: func(object runtime.Object, wanted int32) { object.(*view.Custom).Resize = &wanted }}

// findCustom reads an object as it is stored, which needs no conversion webhook.
func findCustom(r *view.Reader, kind schema.GroupKind, namespace, name string) *Workload {
	crd := definition.Of(r, kind)
	if crd == nil {
		return nil
	}
	object, exists := r.Object(view.Key{Kind: crd.Name, Namespace: namespace, Name: name}).(*view.Custom)
	if !exists {
		return nil
	}
	version := ScaledVersion(crd, object)
	if version == nil {
		return nil
	}
	var spec, status any
	// A part that is absent does not parse, and has none of the fields.
	_, _ = json.Unmarshal(object.Spec, &spec), json.Unmarshal(object.Status, &status)
	content, paths := map[string]any{"spec": spec, "status": status}, version.Subresources.Scale
	replicas, found, _ := unstructured.NestedInt64(content, fieldsOf(paths.SpecReplicasPath)...)
	if !found {
		return nil
	}
	workload := &Workload{Object: object, Replicas: int32(replicas), scale: customScale}
	if paths.LabelSelectorPath != nil {
		workload.Selector, _, _ = unstructured.NestedString(content, fieldsOf(*paths.LabelSelectorPath)...)
	}
	return workload
}

// ScaledVersion returns a version with a scale subresource, the object's own if it can, or nil.
func ScaledVersion(crd *apiextensionsv1.CustomResourceDefinition, object *view.Custom) (scaled *apiextensionsv1.CustomResourceDefinitionVersion) {
	for i, version := range crd.Spec.Versions {
		if version.Subresources != nil && version.Subresources.Scale != nil && (scaled == nil || version.Name == object.GroupVersionKind().Version) {
			scaled = &crd.Spec.Versions[i]
		}
	}
	return scaled
}

func fieldsOf(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }
