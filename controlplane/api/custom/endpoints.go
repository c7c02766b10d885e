package custom

import (
	"fmt"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiversion "k8s.io/apimachinery/pkg/version"

	"coracle/controlplane/api/endpoint"
)

type version = apiextensionsv1.CustomResourceDefinitionVersion

// Endpoints describes, without storage, all that the definitions serve.
func Endpoints(definitions []*apiextensionsv1.CustomResourceDefinition) (endpoints []endpoint.Endpoint) {
	eachServed(definitions, func(crd *definition, v version) { endpoints = append(endpoints, describe(crd, v)...) })
	return endpoints
}

func eachServed(definitions []*definition, visit func(*definition, version)) {
	for _, crd := range definitions {
		for _, v := range crd.Spec.Versions {
			if v.Served && established(crd) {
				visit(crd, v)
			}
		}
	}
}

// describe returns a version's resource, and then its subresources.
func describe(crd *definition, v version) []endpoint.Endpoint {
	names, served := crd.Status.AcceptedNames, schema.GroupVersion{Group: crd.Spec.Group, Version: v.Name}
	base := endpoint.Endpoint{
		Resource: served.WithResource(names.Plural), Kind: served.WithKind(names.Kind),
		Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped, Verbs: []string{"get", "patch", "update"}, Warning: deprecation(crd, v),
	}
	main, status, scale := base, base, base
	main.Singular, main.ShortNames, main.Categories = names.Singular, names.ShortNames, names.Categories
	main.Verbs = []string{"delete", "deletecollection", "get", "list", "patch", "create", "update", "watch"}
	status.Subresource = "status"
	scale.Subresource, scale.Kind = "scale", autoscalingv1.SchemeGroupVersion.WithKind("Scale")
	endpoints := []endpoint.Endpoint{main}
	if subresourcesOf(v).Status != nil {
		endpoints = append(endpoints, status)
	}
	if subresourcesOf(v).Scale != nil {
		endpoints = append(endpoints, scale)
	}
	return endpoints
}

func subresourcesOf(v version) apiextensionsv1.CustomResourceSubresources {
	if v.Subresources == nil {
		return apiextensionsv1.CustomResourceSubresources{}
	}
	return *v.Subresources
}

// deprecation returns the warning that goes with a version, which points to the newest that is sound.
func deprecation(crd *definition, v version) string {
	switch {
	case !v.Deprecated:
		return ""
	case v.DeprecationWarning != nil:
		return *v.DeprecationWarning
	}
	candidates := append(slices.DeleteFunc(slices.Clone(crd.Spec.Versions), func(other version) bool { return !other.Served || other.Deprecated }), v)
	newest := slices.MaxFunc(candidates, func(a, b version) int { return apiversion.CompareKubeAwareVersionStrings(a.Name, b.Name) })
	warning := fmt.Sprintf("%s/%s %s is deprecated", crd.Spec.Group, v.Name, crd.Spec.Names.Kind)
	if newest.Name != v.Name {
		warning += fmt.Sprintf("; use %s/%s %s", crd.Spec.Group, newest.Name, crd.Spec.Names.Kind)
	}
	return warning
}
