// Package definition establishes CustomResourceDefinitions whose names are free, and
// deletes a definition's objects before the definition goes.
package definition

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

type definition = apiextensionsv1.CustomResourceDefinition

// Controllers returns those of definitions. The first has one subject, so that no name is given twice.
func Controllers() []plan.Controller {
	return []plan.Controller{
		{Name: "crd-naming-controller", Plan: planNames},
		plan.For("crd-finalizer", planCleanup),
		{Name: "crd-leftovers", Kinds: []string{view.AnyCustomKind}, Plan: planLeftover},
	}
}

// Of returns the definition that has been granted a kind, or nil.
func Of(r *view.Reader, kind schema.GroupKind) *apiextensionsv1.CustomResourceDefinition {
	all := view.All[*definition](r)
	if i := slices.IndexFunc(all, func(crd *definition) bool { return kindOf(crd) == kind }); i >= 0 {
		return all[i]
	}
	return nil
}

func kindOf(crd *definition) schema.GroupKind {
	return schema.GroupKind{Group: crd.Spec.Group, Kind: crd.Status.AcceptedNames.Kind}
}
