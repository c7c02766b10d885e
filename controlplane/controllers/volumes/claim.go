// Package volumes binds claims to volumes, makes the default class's volumes,
// and reclaims released ones. A claim is bound once: if its volume goes, it is
// Lost, and never gets an empty one instead.
package volumes

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/controlplane/admission"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/claimrules"
)

// Controllers look after claims, volumes and the claims of pods.
func Controllers() []plan.Controller {
	return []plan.Controller{
		plan.For("persistentvolume-binder", planClaim),
		plan.For("persistentvolume-controller", planVolume),
		plan.For("pod-volume-controller", planPod),
	}
}

func planClaim(pass plan.Pass, claim *corev1.PersistentVolumeClaim) (p plan.Plan) {
	switch {
	case claim.DeletionTimestamp != nil:
		if slices.Contains(claim.Finalizers, admission.ClaimProtection) && !inUse(pass.View, claim) {
			freed := claim.DeepCopy()
			freed.Finalizers = without(freed.Finalizers, admission.ClaimProtection)
			p.Do(plan.Update, freed)
		}
		return p
	case claimrules.Bound(claim):
		return keepBound(pass.View, claim)
	case claim.Spec.VolumeName != "":
		return bindNamed(pass.View, claim)
	}
	return findVolume(pass.View, claim)
}

func without(finalizers []string, finalizer string) []string {
	return slices.DeleteFunc(finalizers, func(other string) bool { return other == finalizer })
}

func inUse(r *view.Reader, claim *corev1.PersistentVolumeClaim) bool {
	return slices.ContainsFunc(view.InNamespace[*corev1.Pod](r, claim.Namespace), func(pod *corev1.Pod) bool {
		// Such a pod has left its node, and may be waiting for this claim to go first.
		onlyFinalizersLeft := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
		return pod.Spec.NodeName != "" && !onlyFinalizersLeft && claimrules.UsedBy(pod, claim.Name)
	})
}

func findVolume(r *view.Reader, claim *corev1.PersistentVolumeClaim) (p plan.Plan) {
	volumes := view.All[*corev1.PersistentVolume](r)
	if reserved := claimrules.Reserved(claim, volumes); reserved != nil {
		return bind(claim, reserved)
	}
	className := volumehelpers.GetPersistentVolumeClaimClass(claim)
	class := view.Get[*storagev1.StorageClass](r, "", className)
	var node *corev1.Node
	if selected := claim.Annotations[volumehelpers.AnnSelectedNode]; selected != "" {
		if node = view.Get[*corev1.Node](r, "", selected); node == nil {
			unselected := claim.DeepCopy()
			delete(unselected.Annotations, volumehelpers.AnnSelectedNode)
			p.Do(plan.Update, unselected)
			return p
		}
	} else if claimrules.WaitsForPod(class) {
		p.Record(plan.Normal(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"))
		return p
	}
	if volume := claimrules.Match(claim, volumes, node, nil); volume != nil {
		return bind(claim, volume)
	}
	switch {
	case class != nil:
		return provision(r, claim, class, node)
	case className != "":
		p.Record(plan.Warning(claim, "ProvisioningFailed", fmt.Sprintf("storageclass.storage.k8s.io %q not found", className)))
	case !volumehelpers.PersistentVolumeClaimHasClass(claim) && admission.DefaultClass(r) != nil:
		classed := claim.DeepCopy()
		classed.Spec.StorageClassName = new(admission.DefaultClass(r).Name)
		p.Do(plan.Update, classed)
	default:
		p.Record(plan.Normal(claim, "FailedBinding", "no persistent volumes available for this claim and no storage class is set"))
	}
	return p
}

// bindNamed binds a claim whose author chose its volume.
func bindNamed(r *view.Reader, claim *corev1.PersistentVolumeClaim) (p plan.Plan) {
	volume := view.Get[*corev1.PersistentVolume](r, "", claim.Spec.VolumeName)
	switch {
	case volume == nil:
		p.Record(plan.Normal(claim, "FailedBinding", fmt.Sprintf("waiting for volume %q to be created", claim.Spec.VolumeName)))
	case volumehelpers.IsVolumeBoundToClaim(volume, claim):
		return bind(claim, volume)
	case volume.Spec.ClaimRef != nil:
		p.Record(plan.Warning(claim, "FailedBinding", fmt.Sprintf("volume %q already bound to a different claim.", volume.Name)))
	case mismatch(claim, volume) != "":
		p.Record(plan.Warning(claim, "VolumeMismatch", fmt.Sprintf("Cannot bind to requested volume %q: %s", volume.Name, mismatch(claim, volume))))
	default:
		return bind(claim, volume)
	}
	return p
}

func mismatch(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) string {
	switch {
	case volume.DeletionTimestamp != nil:
		return "the volume is marked for deletion"
	case tooSmall(volume, claim):
		return "requested PV is too small"
	case volumehelpers.GetPersistentVolumeClass(volume) != volumehelpers.GetPersistentVolumeClaimClass(claim):
		return "storageClassName does not match"
	case volumehelpers.CheckVolumeModeMismatches(&claim.Spec, &volume.Spec):
		return "incompatible volumeMode"
	case !volumehelpers.CheckAccessModes(claim, volume):
		return "incompatible accessMode"
	}
	return ""
}

func tooSmall(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) bool {
	return volume.Spec.Capacity.Storage().Cmp(*claim.Spec.Resources.Requests.Storage()) < 0
}

// bind writes the volume first: of two claims that want it, one loses that race
// and looks again.
func bind(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) (p plan.Plan) {
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID != claim.UID {
		p.Do(plan.Update, claimrules.Reserve(volume, claim))
	}
	bound := claim.DeepCopy()
	if bound.Spec.VolumeName == "" {
		bound.Spec.VolumeName = volume.Name
		metav1.SetMetaDataAnnotation(&bound.ObjectMeta, volumehelpers.AnnBoundByController, "yes")
	}
	metav1.SetMetaDataAnnotation(&bound.ObjectMeta, volumehelpers.AnnBindCompleted, "yes")
	p.Do(plan.Update, bound)
	return p
}

func keepBound(r *view.Reader, claim *corev1.PersistentVolumeClaim) (p plan.Plan) {
	volume := view.Get[*corev1.PersistentVolume](r, "", claim.Spec.VolumeName)
	updated := claim.DeepCopy()
	updated.Status.Phase, updated.Status.AccessModes, updated.Status.Capacity = corev1.ClaimLost, nil, nil
	var event *plan.Event
	switch {
	case volume == nil:
		event = plan.Warning(claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume.Spec.ClaimRef != nil && !volumehelpers.IsVolumeBoundToClaim(volume, claim):
		event = plan.Warning(claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	case volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.UID == "":
		p.Do(plan.Update, claimrules.Reserve(volume, claim))
		return p
	case isLocal(volume) && tooSmall(volume, claim):
		grown := volume.DeepCopy()
		grown.Spec.Capacity[corev1.ResourceStorage] = claim.Spec.Resources.Requests.Storage().DeepCopy()
		p.Do(plan.Update, grown)
		return p
	default:
		spec := volume.Spec.DeepCopy()
		updated.Status.Phase, updated.Status.AccessModes, updated.Status.Capacity = corev1.ClaimBound, spec.AccessModes, spec.Capacity
	}
	if !equality.Semantic.DeepEqual(updated.Status, claim.Status) {
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: updated, Done: event})
	}
	return p
}
