package registry

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericregistry "k8s.io/apiserver/pkg/registry/generic/registry"
	"k8s.io/apiserver/pkg/storage"
	storageerrors "k8s.io/apiserver/pkg/storage/errors"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/dryrun"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/kinds"
	"coracle/controlplane/store"
)

// A backend keeps one kind in etcd, with no cache in between. A write waits for its
// outcome even when its sender has left, or it could commit after its locks are released.
type backend struct {
	storage.Interface
	store *store.Store
}

func newBackend(etcd *store.Store, kind *kinds.Kind) (genericregistry.DryRunnableStorage, error) {
	codec, versioner := scheme.StorageCodec(kind), storage.APIObjectVersioner{}
	raw, err := etcd3.New(etcd.Client(), nil, codec, kind.New, kind.NewList, scheme.StorageRoot, "/"+kind.Resource,
		kind.GroupVersion.WithResource(kind.Resource).GroupResource(), identity.NewEncryptCheckTransformer(),
		etcd3.NewDefaultLeaseManagerConfig(), etcd3.NewDefaultDecoder(codec, versioner), versioner)
	return genericregistry.DryRunnableStorage{Storage: backend{raw, etcd}, Codec: codec}, err
}

func (b backend) Watch(ctx context.Context, key string, options storage.ListOptions) (watch.Interface, error) {
	from, err := b.Versioner().ParseResourceVersion(options.ResourceVersion)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	// A client from before a restore would otherwise miss every change up to its revision.
	if from > uint64(b.store.Revision()) {
		return nil, apierrors.NewResourceExpired(fmt.Sprintf("resource version %d is ahead of this cluster's; list again", from))
	}
	options.ProgressNotify = options.Predicate.AllowWatchBookmarks
	return b.Interface.Watch(ctx, key, options)
}

func (b backend) Create(ctx context.Context, key string, object, out runtime.Object, ttl uint64) error {
	return explain(b.Interface.Create(context.WithoutCancel(ctx), key, object, out, ttl))
}

func (b backend) GuaranteedUpdate(ctx context.Context, key string, out runtime.Object, ignoreNotFound bool,
	preconditions *storage.Preconditions, update storage.UpdateFunc, cached runtime.Object,
) error {
	return explain(b.Interface.GuaranteedUpdate(context.WithoutCancel(ctx), key, out, ignoreNotFound, preconditions, update, cached))
}

// explain puts etcd's refusals in words that say what to do.
func explain(err error) error {
	switch {
	case errors.Is(err, rpctypes.ErrRequestTooLarge):
		return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("a stored object is limited to %d bytes; make it smaller", store.MaxValueBytes))
	case errors.Is(err, rpctypes.ErrNoSpace):
		return apierrors.NewServiceUnavailable("the store is full; delete objects, and writes resume after its next compaction")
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
