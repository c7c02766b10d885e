package registry

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/plan"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

// A way is a resource or a subresource that whole objects are written through.
type way struct {
	updater rest.Updater
	fields  *managedfields.FieldManager
}

var subresourceOf = map[plan.Verb]string{plan.Update: "", plan.UpdateStatus: "status", plan.Finalize: "finalize"}

// Write applies a controller's write, and returns the object as stored. The write's
// object is never changed. An update without a resourceVersion is unconditional.
//
// Recording who owns each field costs more than the rest of a write, so an object that
// a controller creates has no managed fields until someone applies to it.
func (r *Registry) Write(ctx context.Context, manager string, write plan.Write) (view.Object, error) {
	key := view.KeyOf(write.Object)
	res := r.resources[key.Kind]
	if res == nil {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("cannot %s %s: the kind is not stored", write.Verb, key))
	}
	stored, err := res.write(request.WithNamespace(store.WithLocalReads(ctx), key.Namespace), manager, write)
	if err != nil {
		return nil, err
	}
	if object, returned := stored.(view.Object); returned {
		return object, nil
	}
	return write.Object, nil
}

func (r *resource) write(ctx context.Context, manager string, write plan.Write) (runtime.Object, error) {
	name, uid := write.Object.GetName(), write.Object.GetUID()
	switch write.Verb {
	case plan.Create:
		object := write.Object.(runtime.Object).DeepCopyObject()
		meta := object.(metav1.Object)
		rest.WipeObjectMetaSystemFields(meta)
		meta.SetResourceVersion("")
		ctx, as := r.sender(ctx, manager, write.Object)
		return as.create(ctx, object)
	case plan.Delete:
		options := write.Options.DeepCopy()
		if options.Preconditions == nil {
			options.Preconditions = &metav1.Preconditions{}
		}
		if uid != "" {
			options.Preconditions.UID = &uid
		}
		ctx, as := r.sender(ctx, manager, write.Object)
		return as.delete(ctx, write.Object, options)
	case plan.Bind:
		if pod, isPod := write.Object.(*corev1.Pod); isPod {
			return r.registry.bind(ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}, Target: corev1.ObjectReference{Name: pod.Spec.NodeName},
			}, nil)
		}
	}
	subresource, isUpdate := subresourceOf[write.Verb]
	way, exists := r.ways[subresource]
	if !isUpdate || !exists {
		return nil, apierrors.NewMethodNotSupported(r.DefaultQualifiedResource, string(write.Verb))
	}
	own := func(_ context.Context, object, old runtime.Object) (runtime.Object, error) {
		if len(old.(metav1.Object).GetManagedFields()) == 0 {
			return object, nil
		}
		r.kind.Default(object)
		object.(metav1.Object).SetManagedFields(nil)
		return way.recordOwners(old, object, manager)
	}
	if subresource == "" {
		ctx, as := r.sender(ctx, manager, write.Object)
		return as.update(ctx, write.Object, own)
	}
	// A status only reports, so no webhook may hold it up.
	stored, _, err := way.updater.Update(ctx, name, rest.DefaultUpdatedObjectInfo(write.Object.(runtime.Object), own), nil, nil, false, &metav1.UpdateOptions{})
	return stored, err
}
