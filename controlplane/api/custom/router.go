package custom

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/scheme"
)

var (
	ageColumn    = apiextensionsv1.CustomResourceColumnDefinition{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"}
	scaleColumns = []apiextensionsv1.CustomResourceColumnDefinition{
		{Name: "Desired", Type: "integer", JSONPath: ".spec.replicas"}, {Name: "Available", Type: "integer", JSONPath: ".status.replicas"}, ageColumn,
	}
)

// newRouter serves one version of a definition.
func (r *Resources) newRouter(m *model, v version) (*endpoint.Router, error) {
	endpoints := describe(m.crd, v)
	storage, err := r.newStorage(m, v, endpoints[0])
	if err != nil {
		return nil, err
	}
	equivalents := runtime.NewEquivalentResourceRegistry()
	for _, other := range m.crd.Spec.Versions {
		for _, e := range describe(m.crd, other) {
			equivalents.RegisterKindFor(e.Resource, e.Subresource, e.Kind)
		}
	}
	for i := range endpoints {
		e := &endpoints[i]
		switch e.Subresource {
		case "":
			e.Storage = storage.CustomResource
		case "status":
			e.Storage = storage.Status
		case "scale":
			e.Storage = storage.Scale
		}
		e.Custom = func(scope *handlers.RequestScope) (err error) {
			scope.EquivalentResourceMapper = equivalents
			if e.Subresource != "scale" {
				scope.TableConvertor = storage.CustomResource
				return m.adapt(scope)
			}
			if scope.TableConvertor, err = tableconvertor.New(scaleColumns); err == nil {
				scope.FieldManager, err = e.FieldManager(r.Schemas)
			}
			return err
		}
	}
	return endpoint.NewRouter(endpoints, r.Schemas, r.Rights, r.Admission)
}

// adapt makes a scope speak the definition's kind.
func (m *model) adapt(scope *handlers.RequestScope) (err error) {
	scope.Serializer = bodies{scheme.Codecs.WithoutConversion(), m}
	// Protobuf remains for clients that ask only for metadata.
	scope.StandardSerializers = slices.DeleteFunc(slices.Clone(scope.Serializer.SupportedMediaTypes()), func(info runtime.SerializerInfo) bool {
		return info.MediaType == runtime.ContentTypeProtobuf
	})
	scope.Creater, scope.Defaulter, scope.Convertor, scope.UnsafeConvertor = m, m, m.copying, m.inPlace //nolint:misspell // the library's name
	scope.FieldManager, err = managedfields.NewDefaultCRDFieldManager(m.fields, m.copying, m, m, scope.Kind, scope.HubGroupVersion,
		scope.Subresource, fieldpath.NewExcludeFilterSetMap(m.unwritten(scope.Subresource)))
	return err
}

// unwritten returns, for each version, the fields that writes through a subresource cannot change, and so never own.
func (m *model) unwritten(subresource string) map[fieldpath.APIVersion]*fieldpath.Set {
	fields := fieldpath.NewSet(fieldpath.MakePathOrDie("status"))
	if subresource == "status" {
		fields = fieldpath.NewSet(fieldpath.MakePathOrDie("metadata"), fieldpath.MakePathOrDie("spec"))
	}
	byVersion := map[fieldpath.APIVersion]*fieldpath.Set{}
	for _, v := range m.crd.Spec.Versions {
		if subresourcesOf(v).Status != nil {
			byVersion[fieldpath.APIVersion(m.crd.Spec.Group+"/"+v.Name)] = fields
		}
	}
	return byVersion
}
