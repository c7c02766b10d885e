package validation

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// PersistentVolume checks a volume.
func PersistentVolume(volume, old *corev1.PersistentVolume) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &volume.Spec
	access(p, spec.AccessModes, spec.VolumeMode, spec.StorageClassName)
	storageSize(p.at("capacity"), spec.Capacity)
	p.at("capacity").forbiddenIf(len(spec.Capacity) > 1, "may hold only `storage`")
	oneOf(p.at("persistentVolumeReclaimPolicy"), spec.PersistentVolumeReclaimPolicy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	p.exactlyOne("volume type", members(&spec.PersistentVolumeSource)...)
	ifSet(p.at("hostPath"), spec.HostPath, hostPath)
	ifSet(p.at("nfs"), spec.NFS, nfs)
	if spec.Local != nil {
		p.at("local", "path").needs(spec.Local.Path, noBacksteps)
		p.at("nodeAffinity").requiredIf(spec.NodeAffinity == nil, "Local volume requires node affinity")
	}
	if affinity := spec.NodeAffinity; affinity != nil {
		p.at("nodeAffinity", "required").requiredIf(affinity.Required == nil, "must specify required node constraints")
		ifSet(p.at("nodeAffinity", "required"), affinity.Required, nodeSelector)
	}
	if old != nil {
		p.at("persistentvolumesource").forbiddenIf(!same(spec.PersistentVolumeSource, old.Spec.PersistentVolumeSource),
			"spec.persistentvolumesource is immutable after creation")
		p.at("volumeMode").immutable(spec.VolumeMode, old.Spec.VolumeMode)
		if old.Spec.NodeAffinity != nil {
			p.at("nodeAffinity").immutable(spec.NodeAffinity, old.Spec.NodeAffinity)
		}
	}
	return errs
}

// access checks the fields that volumes and claims share.
func access(p place, modes []corev1.PersistentVolumeAccessMode, mode *corev1.PersistentVolumeMode, class string) {
	list := p.at("accessModes")
	list.requiredIf(len(modes) == 0, "at least 1 access mode is required")
	for _, m := range modes {
		oneOf(list, m, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
	}
	list.forbiddenIf(len(modes) > 1 && slices.Contains(modes, corev1.ReadWriteOncePod), "may not use ReadWriteOncePod with other access modes")
	mayBeOneOf(p.at("volumeMode"), mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	p.at("storageClassName").mayBe(class, dnsName)
}

func storageSize(p place, list corev1.ResourceList) {
	p = p.key(string(corev1.ResourceStorage))
	if size, given := list[corev1.ResourceStorage]; given {
		positive(p, &size)
	} else {
		p.required("")
	}
}

func claimSpec(p place, spec *corev1.PersistentVolumeClaimSpec) {
	access(p, spec.AccessModes, spec.VolumeMode, ptr.Deref(spec.StorageClassName, ""))
	storageSize(p.at("resources"), spec.Resources.Requests)
	p.at("selector").selector(spec.Selector)
}

// PersistentVolumeClaim checks a claim. An update may bind it, give it a class
// if it has none, and change its size once it is bound.
func PersistentVolumeClaim(claim, old *corev1.PersistentVolumeClaim) (errs field.ErrorList) {
	p := root(&errs).at("spec")
	claimSpec(p, &claim.Spec)
	if old == nil {
		return errs
	}
	rest := claim.Spec
	if old.Spec.VolumeName == "" {
		rest.VolumeName = ""
	}
	if old.Spec.StorageClassName == nil {
		rest.StorageClassName = nil
	}
	if old.Status.Phase == corev1.ClaimBound {
		rest.Resources.Requests = old.Spec.Resources.Requests
		size := claim.Spec.Resources.Requests.Storage()
		p.at("resources", "requests", "storage").forbiddenIf(
			size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0,
			"field can not be less than status.capacity")
	}
	p.forbiddenIf(!same(rest, old.Spec), "spec is immutable after creation except resources.requests for bound claims")
	return errs
}

// StorageClass checks a class.
func StorageClass(class, old *storagev1.StorageClass) (errs field.ErrorList) {
	p := root(&errs)
	p.at("provisioner").needs(strings.ToLower(class.Provisioner), labelKey)
	mayBeOneOf(p.at("reclaimPolicy"), class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	mayBeOneOf(p.at("volumeBindingMode"), class.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	each(p.at("allowedTopologies"), class.AllowedTopologies, func(p place, term *corev1.TopologySelectorTerm) {
		each(p.at("matchLabelExpressions"), term.MatchLabelExpressions, func(p place, r *corev1.TopologySelectorLabelRequirement) {
			p.at("key").needs(r.Key, labelKey)
			p.at("values").requiredIf(len(r.Values) == 0, "")
		})
	})
	if old != nil {
		p.at("parameters").immutable(class.Parameters, old.Parameters)
		p.at("provisioner").immutable(class.Provisioner, old.Provisioner)
		p.at("reclaimPolicy").immutable(class.ReclaimPolicy, old.ReclaimPolicy)
		p.at("volumeBindingMode").immutable(class.VolumeBindingMode, old.VolumeBindingMode)
	}
	return errs
}
