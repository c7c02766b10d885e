// Package claimrules holds the rules for pods, claims and volumes that the
// scheduler and the volume controllers must apply alike.
package claimrules

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/internal/localvolume"
)

// Use is a pod's use of a claim.
type Use struct {
	Volume, Claim string
	// Template is set for a generic ephemeral volume, whose claim is made for the pod.
	Template *corev1.PersistentVolumeClaimTemplate
}

// Uses lists the claims that a pod mounts.
func Uses(pod *corev1.Pod) (uses []Use) {
	for i := range pod.Spec.Volumes {
		switch volume := &pod.Spec.Volumes[i]; {
		case volume.PersistentVolumeClaim != nil:
			uses = append(uses, Use{Volume: volume.Name, Claim: volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			uses = append(uses, Use{volume.Name, ephemeral.VolumeClaimName(pod, volume), volume.Ephemeral.VolumeClaimTemplate})
		}
	}
	return uses
}

// UsedBy reports whether the pod mounts the claim of that name in its namespace.
func UsedBy(pod *corev1.Pod, claim string) bool {
	return slices.ContainsFunc(Uses(pod), func(use Use) bool { return use.Claim == claim })
}

// Bound reports whether the claim has ever had its volume. It never gets another.
func Bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnBindCompleted)
}

// WaitsForPod reports whether claims of the class, which may be nil, stay unbound until a pod needs them.
func WaitsForPod(class *storagev1.StorageClass) bool {
	return class != nil && class.VolumeBindingMode != nil && *class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
}

// Reserved returns the volume that names the claim and is big enough for it, or nil.
func Reserved(claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume) *corev1.PersistentVolume {
	for _, volume := range volumes {
		if volumehelpers.IsVolumeBoundToClaim(volume, claim) && Match(claim, []*corev1.PersistentVolume{volume}, nil, nil) != nil {
			return volume
		}
	}
	return nil
}

// Match returns the volume that is reserved for the claim, else the smallest free
// one that suits it, else nil. A node, if given, must be able to reach it.
func Match(claim *corev1.PersistentVolumeClaim, volumes []*corev1.PersistentVolume, node *corev1.Node, taken map[string]*corev1.PersistentVolume) *corev1.PersistentVolume {
	if node == nil { // the library checks access modes only for a node
		volumes = slices.DeleteFunc(slices.Clone(volumes), func(volume *corev1.PersistentVolume) bool {
			return !volumehelpers.CheckAccessModes(claim, volume)
		})
	}
	// The only error is a selector that doesn't parse, and that matches nothing.
	volume, _ := volumehelpers.FindMatchingVolume(claim, volumes, node, taken, false, true)
	return volume
}

// Reserve returns a copy of the volume that names the claim.
func Reserve(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume = volume.DeepCopy()
	if volume.Spec.ClaimRef == nil {
		metav1.SetMetaDataAnnotation(&volume.ObjectMeta, volumehelpers.AnnBoundByController, "yes")
	}
	volume.Spec.ClaimRef = &corev1.ObjectReference{
		APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID,
	}
	return volume
}

// Select returns a copy of the claim that asks for its volume to be on the node.
func Select(claim *corev1.PersistentVolumeClaim, node string) *corev1.PersistentVolumeClaim {
	claim = claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelpers.AnnSelectedNode, node)
	return claim
}

// ProvisionableOn reports whether the class can make a volume for the node.
func ProvisionableOn(class *storagev1.StorageClass, node *corev1.Node) bool {
	if class.Provisioner == volumehelpers.NotSupportedProvisioner {
		return false
	}
	if class.Provisioner == localvolume.Provisioner && (node.Annotations[localvolume.RootAnnotation] == "" || node.Labels[corev1.LabelHostname] == "") {
		return false
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return !slices.ContainsFunc(term.MatchLabelExpressions, func(required corev1.TopologySelectorLabelRequirement) bool {
			value, labelled := node.Labels[required.Key]
			return !labelled || !slices.Contains(required.Values, value)
		})
	})
}
