package custom

import (
	"context"
	"errors"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apiextensions-apiserver/pkg/crdserverscheme"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource"
	"k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/registry"
	"coracle/controlplane/api/scheme"
	"coracle/controlplane/view"
)

// newStorage returns the library's stores for a version, whose resource is main.
func (r *Resources) newStorage(m *model, v version, main endpoint.Endpoint) (stores customresource.CustomResourceStorage, err error) {
	whole, status, err := validatorsOf(v)
	if err != nil {
		return stores, err
	}
	var subresources apiextensions.CustomResourceSubresources
	if err := apiextensionsv1.Convert_v1_CustomResourceSubresources_To_apiextensions_CustomResourceSubresources(new(subresourcesOf(v)), &subresources, nil); err != nil {
		return stores, err
	}
	columns := v.AdditionalPrinterColumns
	if len(columns) == 0 {
		columns = append(columns, ageColumn)
	}
	// With a path that does not parse it still returns a table, of the columns before that one.
	table, _ := tableconvertor.New(columns)
	stored, err := apihelpers.GetCRDStorageVersion(m.crd)
	if err != nil {
		return stores, err
	}
	served, resource := main.Kind.GroupVersion(), main.Resource.GroupResource()
	stores, err = customresource.NewStorage(resource, served.WithResource(main.Singular).GroupResource(),
		main.Kind, served.WithKind(m.crd.Status.AcceptedNames.ListKind),
		customresource.NewStrategy(crdserverscheme.NewUnstructuredObjectTyper(), main.Namespaced, main.Kind, whole, status,
			m.schemas[v.Name], subresources.Status, subresources.Scale, v.SelectableFields),
		r.inStore(resource, storageCodec{m, served, schema.GroupVersion{Group: served.Group, Version: stored}}),
		main.Categories, table, replicaPaths(m.crd))
	if err == nil {
		stores.CustomResource.BeginCreate = r.refuseWhileEnding(m.crd)
	}
	return stores, err
}

func validatorsOf(v version) (whole, status validation.SchemaValidator, err error) {
	props, err := schemaOf(v)
	if err != nil {
		return nil, nil, err
	}
	if whole, _, err = validation.NewSchemaValidator(props); err != nil {
		return nil, nil, err
	}
	if part, has := props.Properties["status"]; has && subresourcesOf(v).Status != nil {
		status, _, err = validation.NewSchemaValidator(&part)
	}
	return whole, status, err
}

// replicaPaths tells the scale subresource which field it takes ownership of in each version.
func replicaPaths(crd *definition) managedfields.ResourcePathMappings {
	paths := managedfields.ResourcePathMappings{}
	for _, v := range crd.Spec.Versions {
		var path fieldpath.Path
		if scale := subresourcesOf(v).Scale; scale != nil {
			for name := range strings.SplitSeq(strings.TrimPrefix(scale.SpecReplicasPath, "."), ".") {
				path = append(path, fieldpath.PathElement{FieldName: &name})
			}
		}
		paths[crd.Spec.Group+"/"+v.Name] = path
	}
	return paths
}

func (r *Resources) inStore(resource schema.GroupResource, codec runtime.Codec) generic.RESTOptions {
	return generic.RESTOptions{
		ResourcePrefix: scheme.CustomPrefix + resource.String(), EnableGarbageCollection: true, DeleteCollectionWorkers: 16,
		StorageConfig: &storagebackend.ConfigForResource{Config: storagebackend.Config{Codec: codec}},
		Decorator: func(_ *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error), newObject, newList func() runtime.Object,
			_ storage.AttrFunc, _ storage.IndexerFuncs, _ *cache.Indexers,
		) (storage.Interface, factory.DestroyFunc, error) {
			backend, err := registry.NewStorage(r.Store, codec, newObject, newList, prefix, resource)
			return backend, func() {}, err
		},
	}
}

// refuseWhileEnding keeps new objects out of a definition that is being emptied.
func (r *Resources) refuseWhileEnding(crd *definition) genericregistry.BeginCreateFunc {
	return func(_ context.Context, object runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
		if now := view.Lookup[*definition](r.View, "", crd.Name); now == nil || now.UID != crd.UID || now.DeletionTimestamp != nil {
			return nil, apierrors.NewForbidden(schema.ParseGroupResource(crd.Name), object.(metav1.Object).GetName(),
				errors.New("create not allowed while custom resource definition is terminating"))
		}
		return func(context.Context, bool) {}, nil
	}
}
