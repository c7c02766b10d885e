package custom

import (
	"crypto/sha256"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"coracle/controlplane/api/openapi"
)

// OpenAPI describes what the definitions serve. One that cannot be described is left
// out; its own requests fail for the same cause, and name it.
func OpenAPI(definitions []*apiextensionsv1.CustomResourceDefinition) map[schema.GroupVersion]openapi.Addition {
	members := map[schema.GroupVersion][]*definition{}
	eachServed(definitions, func(crd *definition, v version) {
		served := schema.GroupVersion{Group: crd.Spec.Group, Version: v.Name}
		members[served] = append(members[served], crd)
	})
	additions := map[schema.GroupVersion]openapi.Addition{}
	for served, own := range members {
		hash := sha256.New()
		for _, crd := range own {
			fmt.Fprintln(hash, crd.UID, crd.ResourceVersion)
		}
		additions[served] = openapi.Addition{
			Hash: fmt.Sprintf("%X", hash.Sum(nil)),
			V2: func() []*spec.Swagger {
				return build(own, served.Version, builder.BuildOpenAPIV2, builder.Options{V2: true, IncludeSelectableFields: true})
			},
			V3: func() (*spec3.OpenAPI, error) {
				return builder.MergeSpecsV3(build(own, served.Version, builder.BuildOpenAPIV3, builder.Options{IncludeSelectableFields: true})...)
			},
		}
	}
	return additions
}

func build[T any](definitions []*definition, version string, one func(*definition, string, builder.Options) (T, error), options builder.Options) (documents []T) {
	for _, crd := range definitions {
		if document, err := one(crd, version, options); err == nil {
			documents = append(documents, document)
		}
	}
	return documents
}
