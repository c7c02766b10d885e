// Package admission completes or refuses a write in the light of the rest of
// the cluster. It runs after defaulting and before validation, and does no I/O.
// Its errors are API Status errors.
package admission

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/fence/identity"
	"coracle/controlplane/ingress"
	"coracle/controlplane/view"
)

// Create completes a new object in place, or refuses it. The object's
// namespace must be set, and the reader must hold every acknowledged write of a
// Namespace, ServiceAccount, PriorityClass or StorageClass.
func Create(r *view.Reader, resource schema.GroupResource, object view.Object) error {
	if err := ToNamespace(r, resource, object); err != nil {
		return err
	}
	var err error
	switch object := object.(type) {
	case *corev1.Pod:
		err = admitPod(r, object)
	case *corev1.PersistentVolumeClaim:
		setDefaultClass(r, object)
		protect(object, ClaimProtection)
	case *corev1.PersistentVolume:
		protect(object, VolumeProtection)
	case *networkingv1.Ingress:
		ingress.SetDefaultClass(r, object)
	case *corev1.Node:
		taintNotReady(object)
	case *schedulingv1.PriorityClass:
		err = checkSoleDefault(r, object)
	}
	return forbidden(resource, object, err)
}

// Update completes a changed object in place, or refuses it. It is for writes
// to the object itself, not for those through a subresource.
func Update(r *view.Reader, resource schema.GroupResource, object, old view.Object) error {
	switch object := object.(type) {
	case *corev1.Pod:
		keepAdmitted(object, old.(*corev1.Pod))
		identity.Mark(r, object, old.(*corev1.Pod))
	case *corev1.PersistentVolumeClaim:
		return forbidden(resource, object, checkGrowth(r, object, old.(*corev1.PersistentVolumeClaim)))
	case *schedulingv1.PriorityClass:
		return forbidden(resource, object, checkSoleDefault(r, object))
	}
	return nil
}

// Delete refuses to delete what the cluster cannot do without.
func Delete(resource schema.GroupResource, name string) error {
	if reason := permanent[resource.Resource][name]; reason != nil {
		return apierrors.NewForbidden(resource, name, reason)
	}
	return nil
}

func forbidden(resource schema.GroupResource, object view.Object, cause error) error {
	if cause == nil {
		return nil
	}
	return apierrors.NewForbidden(resource, displayName(object), cause)
}

func displayName(object view.Object) string {
	if object.GetName() == "" {
		return object.GetGenerateName()
	}
	return object.GetName()
}
