package registry

import (
	"context"
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/dryrun"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/api/watches"
	"coracle/controlplane/kinds"
	"coracle/controlplane/store"
)

// A backend keeps one kind in etcd, with no cache in between.
type backend struct {
	storage.Interface
	watches *watches.Source
}

func newBackend(etcd *store.Store, kind *kinds.Kind) (genericregistry.DryRunnableStorage, error) {
	codec := scheme.StorageCodec(kind)
	kept, err := NewStorage(etcd, codec, kind.New, kind.NewList, "/"+kind.Resource, kind.GroupVersion.WithResource(kind.Resource).GroupResource())
	return genericregistry.DryRunnableStorage{Storage: kept, Codec: codec}, err
}

// NewStorage keeps a resource's objects under a prefix, which starts with a slash.
func NewStorage(etcd *store.Store, codec runtime.Codec, newObject, newList func() runtime.Object, prefix string, resource schema.GroupResource) (storage.Interface, error) {
	versioner := storage.APIObjectVersioner{}
	raw, err := etcd3.New(etcd.Client(), nil, codec, newObject, newList, scheme.StorageRoot, prefix, resource, identity.NewEncryptCheckTransformer(),
		etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(codec, versioner), versioner)
	root := strings.TrimSuffix(scheme.StorageRoot, "/")
	return backend{raw, &watches.Source{Store: etcd, Storage: raw, Root: root, Codec: codec, New: newObject, NewList: newList}}, err
}

func (b backend) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	return b.watches.Watch(ctx, key, options)
}

func (b backend) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	return explain(b.Interface.Create(ctx, key, object, out, ttl))
}

func (b backend) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return explain(b.Interface.GuaranteedUpdate(ctx, key, out, ignoreNotFound, preconditions, update, cached))
}

func (b backend) Delete(ctx context.Context, key string, out runtime.Object, preconditions *storage.Preconditions,
	validate storage.ValidateObjectFunc, cached runtime.Object, options storage.DeleteOptions,
) error {
	return explain(b.Interface.Delete(ctx, key, out, preconditions, validate, cached, options))
}

// explain gives the store's refusals their Status.
func explain(err error) error {
	switch {
	case errors.Is(err, store.ErrTooLarge):
		return apierrors.NewRequestEntityTooLargeError(err.Error())
	case errors.Is(err, store.ErrFull), errors.Is(err, store.ErrDiskFull), errors.Is(err, store.ErrDeposed):
		return apierrors.NewServiceUnavailable(err.Error())
	case errors.Is(err, store.ErrUnknownOutcome):
		return apierrors.NewTimeoutError(err.Error(), 0)
	}
	return err
}

// change rewrites a stored object by none of its kind's rules.
func change[T runtime.Object](ctx context.Context, r *resource, name string, expect *metav1.Preconditions, dryRun []string, edit func(T) error) (T, error) {
	out := r.New().(T)
	key, err := r.KeyFunc(ctx, name)
	if err != nil {
		return out, err
	}
	update := storage.SimpleUpdate(func(object runtime.Object) (runtime.Object, error) { return object, edit(object.(T)) })
	err = r.Storage.GuaranteedUpdate(ctx, key, out, false, preconditionsOf(expect), update, dryrun.IsDryRun(dryRun), nil)
	return out, storageerrors.InterpretUpdateError(err, r.DefaultQualifiedResource, name)
}

func preconditionsOf(expect *metav1.Preconditions) *storage.Preconditions {
	if expect == nil {
		return nil
	}
	return &storage.Preconditions{UID: expect.UID, ResourceVersion: expect.ResourceVersion}
}

func fromHTTP(ctx context.Context) bool {
	_, is := request.RequestInfoFrom(ctx)
	return is
}
