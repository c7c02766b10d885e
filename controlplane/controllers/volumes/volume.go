package volumes

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/controlplane/admission"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
)

func planVolume(pass plan.Pass, volume *corev1.PersistentVolume) (p plan.Plan) {
	ref, claim := volume.Spec.ClaimRef, claimOf(pass.View, volume)
	bound := claim != nil && claim.Spec.VolumeName == volume.Name
	if finalizers := finalizersFor(pass.View, volume, bound); !slices.Equal(finalizers, volume.Finalizers) {
		updated := volume.DeepCopy()
		updated.Finalizers = finalizers
		p.Do(plan.Update, updated)
		return p
	}
	switch {
	case volume.DeletionTimestamp != nil:
	case ref == nil || ref.UID == "":
		return setPhase(volume, corev1.VolumeAvailable, "")
	case bound:
		return setPhase(volume, corev1.VolumeBound, "")
	case claim != nil && claim.Spec.VolumeName == "": // about to be bound
	case claim != nil && !metav1.HasAnnotation(volume.ObjectMeta, localvolume.ProvisionedBy):
		p.Do(plan.Update, unreserved(volume)) // the claim took another volume
	default:
		return reclaim(volume)
	}
	return p
}

// claimOf returns the very claim that the volume was reserved for, or nil.
func claimOf(r *view.Reader, volume *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	ref := volume.Spec.ClaimRef
	if ref == nil {
		return nil
	}
	if claim := view.Get[*corev1.PersistentVolumeClaim](r, ref.Namespace, ref.Name); claim != nil && claim.UID == ref.UID {
		return claim
	}
	return nil
}

// finalizersFor keeps the folder's finalizer in step with the reclaim policy. A
// node removes a folder only when that finalizer is the last one, so dropping it
// no later than the protection keeps a Retain volume's data, whatever the timing.
func finalizersFor(r *view.Reader, volume *corev1.PersistentVolume, bound bool) []string {
	finalizers := slices.Clone(volume.Finalizers)
	deleted := volume.DeletionTimestamp != nil
	switch {
	case !losesFolder(volume), deleted && view.Get[*corev1.Node](r, "", volume.Annotations[localvolume.NodeAnnotation]) == nil:
		finalizers = without(finalizers, localvolume.Finalizer)
	case !deleted && !slices.Contains(finalizers, localvolume.Finalizer):
		finalizers = append(finalizers, localvolume.Finalizer)
	}
	if deleted && !bound {
		finalizers = without(finalizers, admission.VolumeProtection)
	}
	return finalizers
}

func unreserved(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	volume = volume.DeepCopy()
	if volume.Spec.ClaimRef.UID = ""; metav1.HasAnnotation(volume.ObjectMeta, volumehelpers.AnnBoundByController) {
		volume.Spec.ClaimRef = nil
		delete(volume.Annotations, volumehelpers.AnnBoundByController)
	}
	return volume
}

func reclaim(volume *corev1.PersistentVolume) (p plan.Plan) {
	switch {
	case losesFolder(volume):
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: new(volume.ResourceVersion)}}
		p.Add(plan.Write{Verb: plan.Delete, Object: volume, Options: unchanged})
		return p
	case volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete && !metav1.HasAnnotation(volume.ObjectMeta, localvolume.ProvisionedBy):
		return setPhase(volume, corev1.VolumeFailed, "no provisioner made this volume, so none can delete its data; remove the data and the volume by hand")
	}
	return setPhase(volume, corev1.VolumeReleased, "")
}

func setPhase(volume *corev1.PersistentVolume, phase corev1.PersistentVolumePhase, message string) (p plan.Plan) {
	if volume.Status.Phase != phase {
		updated := volume.DeepCopy()
		updated.Status.Phase, updated.Status.Message = phase, message
		p.Do(plan.UpdateStatus, updated)
	}
	return p
}
