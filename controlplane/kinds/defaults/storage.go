package defaults

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

const (
	fileMode     = 0o644
	tokenSeconds = 3600
)

func volume(source *corev1.VolumeSource) {
	switch {
	case *source == corev1.VolumeSource{}:
		source.EmptyDir = &corev1.EmptyDirVolumeSource{}
	case source.EmptyDir != nil:
		capSize(source.EmptyDir.SizeLimit)
	case source.HostPath != nil:
		pointer(&source.HostPath.Type, corev1.HostPathUnset)
	case source.Secret != nil:
		pointer(&source.Secret.DefaultMode, fileMode)
	case source.ConfigMap != nil:
		pointer(&source.ConfigMap.DefaultMode, fileMode)
	case source.DownwardAPI != nil:
		pointer(&source.DownwardAPI.DefaultMode, fileMode)
		downwardFiles(source.DownwardAPI.Items)
	case source.Projected != nil:
		projected(source.Projected)
	case source.Ephemeral != nil && source.Ephemeral.VolumeClaimTemplate != nil:
		claimSpec(&source.Ephemeral.VolumeClaimTemplate.Spec)
	}
}

func projected(source *corev1.ProjectedVolumeSource) {
	pointer(&source.DefaultMode, fileMode)
	for _, part := range source.Sources {
		if part.DownwardAPI != nil {
			downwardFiles(part.DownwardAPI.Items)
		}
		if part.ServiceAccountToken != nil {
			pointer(&part.ServiceAccountToken.ExpirationSeconds, tokenSeconds)
		}
	}
}

func downwardFiles(files []corev1.DownwardAPIVolumeFile) {
	for _, file := range files {
		downward(file.FieldRef, file.ResourceFieldRef)
	}
}

// PersistentVolume defaults a volume.
func PersistentVolume(volume *corev1.PersistentVolume) {
	value(&volume.Status.Phase, corev1.VolumePending)
	value(&volume.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	pointer(&volume.Spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundUp(volume.Spec.Capacity)
	if volume.Spec.HostPath != nil {
		pointer(&volume.Spec.HostPath.Type, corev1.HostPathUnset)
	}
}

// PersistentVolumeClaim defaults a claim.
func PersistentVolumeClaim(claim *corev1.PersistentVolumeClaim) {
	value(&claim.Status.Phase, corev1.ClaimPending)
	roundUp(claim.Status.Capacity, claim.Status.AllocatedResources)
	claimSpec(&claim.Spec)
}

func claimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	pointer(&spec.VolumeMode, corev1.PersistentVolumeFilesystem)
	roundUp(spec.Resources.Limits, spec.Resources.Requests)
}

// StorageClass defaults a class.
func StorageClass(class *storagev1.StorageClass) {
	pointer(&class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
	pointer(&class.VolumeBindingMode, storagev1.VolumeBindingImmediate)
}
