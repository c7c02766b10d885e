package custom

import (
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/conversion"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"coracle/controlplane/api/podproxy"
)

// A model is what the versions of one definition share.
type model struct {
	crd     *definition
	schemas map[string]*structural.Structural // by version
	// fields tells server-side apply how lists and maps merge.
	fields managedfields.TypeConverter
	// copying leaves its input alone, and inPlace may not.
	copying, inPlace runtime.ObjectConvertor
}

func newModel(crd *definition, dialer podproxy.Dialer) (*model, error) {
	m := &model{crd: crd, schemas: map[string]*structural.Structural{}}
	described := map[string]*spec.Schema{}
	for _, version := range crd.Spec.Versions {
		if err := m.addVersion(version, described); err != nil {
			return nil, fmt.Errorf("the schema of %s: %w", version.Name, err)
		}
	}
	var err error
	if m.fields, err = managedfields.NewTypeConverter(described, false); err != nil {
		return nil, err
	}
	converters, err := conversion.NewCRConverterFactory(dialer, dialer.Wrap)
	if err != nil {
		return nil, err
	}
	if m.copying, m.inPlace, err = converters.NewConverter(crd); err != nil {
		return nil, fmt.Errorf("spec.conversion: %w", err)
	}
	return m, nil
}

func (m *model) addVersion(version apiextensionsv1.CustomResourceDefinitionVersion, described map[string]*spec.Schema) error {
	props, err := schemaOf(version)
	if err != nil {
		return err
	}
	shape, err := structural.NewStructural(props)
	if err != nil {
		return err
	}
	m.schemas[version.Name] = shape
	if err := defaulting.PruneDefaults(shape); err != nil {
		return err
	}
	document, err := builder.BuildOpenAPIV3(m.crd, version.Name, builder.Options{})
	if err != nil {
		return err
	}
	for name, part := range document.Components.Schemas {
		described[name] = part
	}
	return nil
}

// schemaOf returns a version's schema in the form that the library works on. Its defaults are the caller's own.
func schemaOf(version apiextensionsv1.CustomResourceDefinitionVersion) (*apiextensions.JSONSchemaProps, error) {
	props := &apiextensions.JSONSchemaProps{}
	return props, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(version.Schema.OpenAPIV3Schema, props, nil)
}

// schemaFor returns nil for an object of another kind or of no known version.
func (m *model) schemaFor(object *unstructured.Unstructured) *structural.Structural {
	if kind := object.GroupVersionKind(); kind.Group == m.crd.Spec.Group && kind.Kind == m.crd.Status.AcceptedNames.Kind {
		return m.schemas[kind.Version]
	}
	return nil
}

// New implements runtime.ObjectCreater.
func (*model) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	return object, nil
}

// Default implements runtime.ObjectDefaulter.
func (m *model) Default(object runtime.Object) {
	if own, is := object.(*unstructured.Unstructured); is {
		defaulting.Default(own.Object, m.schemaFor(own))
	}
}

// prune removes what neither the schema nor ObjectMeta has a place for, and returns
// the paths of that. Malformed metadata is an error, unless it was stored and must be read.
func (m *model) prune(object *unstructured.Unstructured, stored bool) (unknown []string, err error) {
	shape := m.schemaFor(object)
	if shape != nil {
		unknown = pruning.PruneWithOptions(object.Object, shape, true, structural.UnknownFieldPathOptions{TrackUnknownFieldPaths: !stored})
		defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, shape)
	}
	malformed, inMetadata := objectmeta.CoerceWithOptions(nil, object.Object, shape, true,
		objectmeta.CoerceOptions{DropInvalidFields: stored, ReturnUnknownFieldPaths: !stored})
	if malformed != nil {
		return nil, malformed
	}
	return append(inMetadata, unknown...), nil
}

// convert returns a pruned object in a version. It may change its input.
func (m *model) convert(object *unstructured.Unstructured, to schema.GroupVersion) (*unstructured.Unstructured, error) {
	converted, err := m.inPlace.ConvertToVersion(object, to)
	if err != nil {
		return nil, err
	}
	object = converted.(*unstructured.Unstructured)
	_, err = m.prune(object, false)
	return object, err
}
