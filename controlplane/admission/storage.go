package admission

import (
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storageutil "k8s.io/kubectl/pkg/util/storage"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

// The finalizers that hold a claim while a pod uses it, and a volume while it is bound.
const (
	ClaimProtection  = "kubernetes.io/pvc-protection"
	VolumeProtection = "kubernetes.io/pv-protection"
)

func protect(object view.Object, finalizer string) {
	if !slices.Contains(object.GetFinalizers(), finalizer) {
		object.SetFinalizers(append(object.GetFinalizers(), finalizer))
	}
}

func setDefaultClass(r *view.Reader, claim *corev1.PersistentVolumeClaim) {
	if _, annotated := claim.Annotations[corev1.BetaStorageClassAnnotation]; annotated || claim.Spec.StorageClassName != nil {
		return
	}
	if class := DefaultClass(r); class != nil {
		claim.Spec.StorageClassName = new(class.Name)
	}
}

// checkGrowth lets a bound claim grow only if its class allows that.
func checkGrowth(r *view.Reader, claim, old *corev1.PersistentVolumeClaim) error {
	if old.Status.Phase != corev1.ClaimBound || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
		return nil
	}
	class := view.Get[*storagev1.StorageClass](r, "", storageutil.GetPersistentVolumeClaimClass(old))
	if class == nil || !ptr.Deref(class.AllowVolumeExpansion, false) {
		return errors.New("only dynamically provisioned pvc can be resized and the storageclass that provisions the pvc must support resize")
	}
	return nil
}

// DefaultClass returns the newest storage class that is marked as the default, or nil.
func DefaultClass(r *view.Reader) *storagev1.StorageClass {
	var newest *storagev1.StorageClass
	for _, class := range view.All[*storagev1.StorageClass](r) {
		if storageutil.IsDefaultAnnotationText(class.ObjectMeta) == "Yes" && (newest == nil || newest.CreationTimestamp.Before(&class.CreationTimestamp)) {
			newest = class
		}
	}
	return newest
}
