package tables

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	storageutil "k8s.io/kubectl/pkg/util/storage"
	"k8s.io/utils/ptr"
)

type (
	volume = *corev1.PersistentVolume
	claim  = *corev1.PersistentVolumeClaim
	class  = *storagev1.StorageClass
)

// PersistentVolumes is the table of volumes.
func PersistentVolumes() Table[volume] {
	return aged(
		text("Capacity", func(v volume) string { return v.Spec.Capacity.Storage().String() }),
		text("Access Modes", func(v volume) string { return storageutil.GetAccessModesAsString(v.Spec.AccessModes) }),
		text("Reclaim Policy", func(v volume) string { return string(v.Spec.PersistentVolumeReclaimPolicy) }),
		text("Status", func(v volume) string { return terminating(v, v.Status.Phase) }),
		text("Claim", func(v volume) string {
			if v.Spec.ClaimRef == nil {
				return ""
			}
			return v.Spec.ClaimRef.Namespace + "/" + v.Spec.ClaimRef.Name
		}),
		text("StorageClass", storageutil.GetPersistentVolumeClass),
		text("VolumeAttributesClass", func(v volume) string { return ptr.Deref(v.Spec.VolumeAttributesClassName, unset) }),
		text("Reason", func(v volume) string { return v.Status.Reason }),
		text("VolumeMode", func(v volume) string { return string(ptr.Deref(v.Spec.VolumeMode, unset)) }).wide(),
	)
}

// PersistentVolumeClaims is the table of claims.
func PersistentVolumeClaims() Table[claim] {
	return aged(
		text("Status", func(c claim) string { return terminating(c, c.Status.Phase) }),
		text("Volume", func(c claim) string { return c.Spec.VolumeName }),
		text("Capacity", func(c claim) string {
			if c.Spec.VolumeName == "" {
				return ""
			}
			return c.Status.Capacity.Storage().String()
		}),
		text("Access Modes", func(c claim) string { return storageutil.GetAccessModesAsString(c.Status.AccessModes) }),
		text("StorageClass", storageutil.GetPersistentVolumeClaimClass),
		text("VolumeAttributesClass", func(c claim) string { return ptr.Deref(c.Spec.VolumeAttributesClassName, unset) }),
		text("VolumeMode", func(c claim) string { return string(ptr.Deref(c.Spec.VolumeMode, unset)) }).wide(),
	)
}

// StorageClasses is the table of classes.
func StorageClasses() Table[class] {
	table := aged(
		text("Provisioner", func(c class) string { return c.Provisioner }),
		text("ReclaimPolicy", func(c class) string { return string(ptr.Deref(c.ReclaimPolicy, "")) }),
		text("VolumeBindingMode", func(c class) string { return string(ptr.Deref(c.VolumeBindingMode, "")) }),
		flag("AllowVolumeExpansion", func(c class) bool { return ptr.Deref(c.AllowVolumeExpansion, false) }),
	)
	table[0].Cell = func(c class) any {
		if storageutil.IsDefaultAnnotationText(c.ObjectMeta) == "Yes" {
			return c.Name + " (default)"
		}
		return c.Name
	}
	return table
}
