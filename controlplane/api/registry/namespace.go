package registry

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/dryrun"

	"coracle/controlplane/api/scheme"
)

// deleteNamespace marks a namespace Terminating. It goes when its spec.finalizers have.
func (r *resource) deleteNamespace(ctx context.Context, name string, validate rest.ValidateObjectFunc, options *metav1.DeleteOptions) (runtime.Object, bool, error) {
	stored, err := r.Get(ctx, name, &metav1.GetOptions{})
	if err == nil {
		err = validate(ctx, stored)
	}
	if err != nil {
		return nil, false, err
	}
	namespace, err := r.terminate(ctx, name, options)
	if err != nil || len(namespace.Spec.Finalizers) > 0 {
		return namespace, false, err
	}
	options = options.DeepCopy()
	options.Preconditions = metav1.NewUIDPreconditions(string(namespace.UID))
	return r.Store.Delete(ctx, name, rest.ValidateAllObjectFunc, options)
}

func (r *resource) terminate(ctx context.Context, name string, options *metav1.DeleteOptions) (*corev1.Namespace, error) {
	r.registry.creating.Lock()
	defer r.registry.creating.Unlock()
	namespace, err := change(ctx, r, name, options.Preconditions, options.DryRun, func(namespace *corev1.Namespace) error {
		if namespace.DeletionTimestamp == nil {
			namespace.DeletionTimestamp = new(metav1.Now())
		}
		namespace.Status.Phase = corev1.NamespaceTerminating
		return nil
	})
	if err != nil {
		return nil, err
	}
	return namespace, r.registry.CatchUp(ctx)
}

func namespaceIsEmptied(_ context.Context, _ string, object, _ runtime.Object) bool {
	return len(object.(*corev1.Namespace).Spec.Finalizers) == 0
}

// dropEvents removes a deleted namespace's events, which no controller sees.
func (r *Registry) dropEvents(namespace runtime.Object, options *metav1.DeleteOptions) {
	if !dryrun.IsDryRun(options.DryRun) {
		prefix := scheme.StorageRoot + "events/" + namespace.(*corev1.Namespace).Name + "/"
		// If this fails, they still expire.
		_, _ = r.Store.Client().Delete(context.Background(), prefix, clientv3.WithPrefix())
	}
}
