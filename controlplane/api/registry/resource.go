package registry

import (
	"context"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/generic"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/admission"
	"coracle/controlplane/kinds"
)

const eventLifetime = time.Hour

// A resource is the generic store for one kind, with admission and locking around its writes.
type resource struct {
	*genericregistry.Store
	registry *Registry
	kind     *kinds.Kind
	ways     map[string]way // by subresource
}

func (r *Registry) newResource(kind *kinds.Kind) (*resource, error) {
	backend, err := newBackend(r.Store, kind)
	if err != nil {
		return nil, err
	}
	res := &resource{registry: r, kind: kind, ways: map[string]way{}}
	rules := newStrategy(kind, kind.Rules)
	res.Store = &genericregistry.Store{
		NewFunc:                   kind.New,
		NewListFunc:               kind.NewList,
		DefaultQualifiedResource:  kind.GroupVersion.WithResource(kind.Resource).GroupResource(),
		SingularQualifiedResource: kind.GroupVersion.WithResource(strings.ToLower(kind.Name)).GroupResource(),
		CreateStrategy:            rules,
		UpdateStrategy:            rules,
		DeleteStrategy:            rules,
		TableConvertor:            table{kind},
		ReturnDeletedObject:       kind.ReturnedOnDelete,
		Storage:                   backend,
		BeginCreate: func(ctx context.Context, object runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
			return nothingToFinish, res.admit(ctx, object, nil)
		},
		BeginUpdate: func(ctx context.Context, object, old runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
			return nothingToFinish, res.admit(ctx, object, old)
		},
	}
	switch kind.Name {
	case "Event":
		res.TTLFunc = func(runtime.Object, uint64, bool) (uint64, error) { return uint64(eventLifetime.Seconds()), nil }
	case "Namespace":
		res.ShouldDeleteDuringUpdate, res.AfterDelete = namespaceIsEmptied, r.dropEvents
	}
	return res, res.CompleteWithOptions(&generic.StoreOptions{
		RESTOptions: generic.RESTOptions{ResourcePrefix: kind.Resource, EnableGarbageCollection: true, DeleteCollectionWorkers: 16},
		AttrFunc: func(object runtime.Object) (labels.Set, fields.Set, error) {
			return object.(metav1.Object).GetLabels(), kind.Fields(object), nil
		},
	})
}

func nothingToFinish(context.Context, bool) {}

// subresource returns a store that writes the same objects by other rules, and creates none.
func (r *resource) subresource(rules kinds.Rules) *genericregistry.Store {
	sub, strategy := *r.Store, newStrategy(r.kind, rules)
	strategy.createdByUpdate = false
	sub.UpdateStrategy = strategy
	sub.BeginCreate = func(_ context.Context, object runtime.Object, _ *metav1.CreateOptions) (genericregistry.FinishFunc, error) {
		return nil, apierrors.NewNotFound(r.DefaultQualifiedResource, object.(metav1.Object).GetName())
	}
	sub.BeginUpdate = func(_ context.Context, object, _ runtime.Object, _ *metav1.UpdateOptions) (genericregistry.FinishFunc, error) {
		r.kind.Default(object)
		return nothingToFinish, nil
	}
	return &sub
}

func invalid(kind schema.GroupKind, name string, errs field.ErrorList) error {
	if len(errs) == 0 {
		return nil
	}
	return apierrors.NewInvalid(kind, name, errs)
}

func (r *resource) Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	ctx, end := admission.Begin(ctx)
	defer end()
	return r.Store.Create(ctx, object, r.thenEnter(validate), options)
}

func (r *resource) Update(ctx context.Context, name string, update rest.UpdatedObjectInfo, validateNew rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, mayCreate bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	ctx, end := admission.Begin(ctx)
	defer end()
	return r.Store.Update(ctx, name, update, r.thenEnter(validateNew), validate, mayCreate, options)
}

func (r *resource) Delete(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	if r.kind.Name == "Namespace" {
		return r.deleteNamespace(ctx, name, r.thenDelete(validate), options)
	}
	return r.Store.Delete(ctx, name, r.thenDelete(validate), options)
}

func (r *resource) DeleteCollection(ctx context.Context, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions, list *metainternalversion.ListOptions) (runtime.Object, error) {
	return r.Store.DeleteCollection(ctx, r.thenDelete(validate), options, list)
}
