package document

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/kube-openapi/pkg/builder3/util"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/schemamutation"
	openapiutil "k8s.io/kube-openapi/pkg/util"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/scheme"
)

const kindExtension = "x-kubernetes-group-version-kind"

// A builder gathers the paths of one document, and the schemas that they lead to.
type builder struct {
	v3          bool
	definitions map[string]common.OpenAPIDefinition
	paths       map[string]object
	schemas     map[string]*spec.Schema
	err         error
}

func newBuilder(definitions common.GetOpenAPIDefinitions, v3 bool, endpoints []endpoint.Endpoint) *builder {
	b := &builder{v3: v3, paths: map[string]object{}, schemas: map[string]*spec.Schema{}}
	b.definitions = definitions(func(name string) spec.Ref { return spec.MustCreateRef(b.pointer(name)) })
	for _, e := range endpoints {
		b.addPaths(e)
	}
	return b
}

func (b *builder) pointer(name string) string {
	if b.v3 {
		return "#/components/schemas/" + name
	}
	return "#/definitions/" + name
}

// kind returns a reference to the schema of a kind, which is marked as that kind's.
func (b *builder) kind(kind schema.GroupVersionKind) object {
	example, err := scheme.Scheme.New(kind)
	if err != nil {
		b.err = err
		return nil
	}
	reference := b.model(example)
	b.schemas[openapiutil.GetCanonicalTypeName(example)].AddExtension(kindExtension, []object{describeKind(kind)})
	return reference
}

func describeKind(kind schema.GroupVersionKind) object {
	return object{"group": kind.Group, "version": kind.Version, "kind": kind.Kind}
}

// model returns a reference to the schema of a Go value's type.
func (b *builder) model(example any) object {
	name := openapiutil.GetCanonicalTypeName(example)
	b.include(name)
	return object{"$ref": b.pointer(name)}
}

func (b *builder) include(name string) {
	if b.schemas[name] != nil {
		return
	}
	definition, defined := b.definitions[name]
	if !defined {
		b.err = fmt.Errorf("%s has no definition; add its package to generate.sh", name)
	}
	own := definition.Schema
	older, differs := own.Extensions[common.ExtensionV2Schema].(spec.Schema)
	delete(own.Extensions, common.ExtensionV2Schema)
	switch {
	case b.v3:
		b.schemas[name] = util.WrapRefs(&own)
	case differs:
		b.schemas[name] = &older
	default:
		b.schemas[name] = edited(&own, func(s *spec.Schema) { s.Default = nil })
	}
	for _, dependency := range definition.Dependencies {
		b.include(dependency)
	}
}

func (b *builder) withoutProse() map[string]*spec.Schema {
	bare := map[string]*spec.Schema{}
	for name, whole := range b.schemas {
		bare[name] = edited(whole, func(s *spec.Schema) { s.Description, s.Enum, s.Required = "", nil, nil })
	}
	return bare
}

// edited returns a copy of a schema with edit applied at every depth.
func edited(whole *spec.Schema, edit func(*spec.Schema)) *spec.Schema {
	walker := schemamutation.Walker{RefCallback: schemamutation.RefCallbackNoop, SchemaCallback: func(part *spec.Schema) *spec.Schema {
		copied := *part
		edit(&copied)
		return &copied
	}}
	return walker.WalkSchema(whole)
}
