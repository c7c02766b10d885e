package volumes

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/claimrules"
	"coracle/internal/localvolume"
)

// provision makes the claim a volume. Node is nil for a class that binds at once.
func provision(r *view.Reader, claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node *corev1.Node) (p plan.Plan) {
	fail := func(format string, arguments ...any) plan.Plan {
		p.Record(plan.Warning(claim, "ProvisioningFailed", fmt.Sprintf(format, arguments...)))
		return p
	}
	switch {
	case class.Provisioner == volumehelpers.NotSupportedProvisioner:
		return fail("no free PersistentVolume suits this claim, and StorageClass %q makes none; create one", class.Name)
	case class.Provisioner != localvolume.Provisioner:
		return delegate(claim, class)
	case claim.Spec.Selector != nil:
		return fail("no free PersistentVolume matches spec.selector, and a new one would have no labels; create one, or drop the selector")
	}
	if node == nil {
		node = emptiestNode(r, class)
	}
	if node == nil || !claimrules.ProvisionableOn(class, node) {
		return fail("no suitable node can hold a volume of StorageClass %q; check its allowedTopologies and `kubectl get nodes`", class.Name)
	}
	volume := newVolume(claim, class, node)
	p.Add(plan.Write{
		Verb: plan.Create, Object: volume,
		Done:   plan.Normal(claim, "ProvisioningSucceeded", "Successfully provisioned volume {name}"),
		Failed: plan.Warning(claim, "ProvisioningFailed", "{error}"),
	})
	p.Add(bind(claim, volume).Writes...)
	return p
}

// delegate leaves the claim to a provisioner that runs in the cluster.
func delegate(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) (p plan.Plan) {
	if claim.Annotations[volumehelpers.AnnStorageProvisioner] == class.Provisioner {
		return p
	}
	marked := claim.DeepCopy()
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, volumehelpers.AnnStorageProvisioner, class.Provisioner)
	metav1.SetMetaDataAnnotation(&marked.ObjectMeta, volumehelpers.AnnBetaStorageProvisioner, class.Provisioner)
	message := fmt.Sprintf("Waiting for the external provisioner %q to make a volume. If none runs, use a class whose provisioner is %q",
		class.Provisioner, localvolume.Provisioner)
	p.Add(plan.Write{Verb: plan.Update, Object: marked, Done: plan.Normal(claim, "ExternalProvisioning", message)})
	return p
}

// emptiestNode returns the working node with the fewest taints and volumes, or nil.
func emptiestNode(r *view.Reader, class *storagev1.StorageClass) *corev1.Node {
	nodes := slices.DeleteFunc(view.All[*corev1.Node](r), func(node *corev1.Node) bool {
		return !podstate.NodeReady(node) || node.Spec.Unschedulable || !claimrules.ProvisionableOn(class, node)
	})
	if len(nodes) == 0 {
		return nil
	}
	held := map[string]int{}
	for _, volume := range view.All[*corev1.PersistentVolume](r) {
		held[volume.Annotations[localvolume.NodeAnnotation]]++
	}
	return slices.MinFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(cmp.Compare(len(a.Spec.Taints), len(b.Spec.Taints)), cmp.Compare(held[a.Name], held[b.Name]))
	})
}

// newVolume is named after the claim's UID, so no two claims ever share a folder.
func newVolume(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, node *corev1.Node) *corev1.PersistentVolume {
	name, wanted := "pvc-"+string(claim.UID), claim.Spec.DeepCopy()
	onNode := corev1.NodeSelectorRequirement{
		Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Labels[corev1.LabelHostname]},
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{
			localvolume.ProvisionedBy: localvolume.Provisioner, localvolume.NodeAnnotation: node.Name,
		}},
		Spec: corev1.PersistentVolumeSpec{
			Capacity:                      corev1.ResourceList{corev1.ResourceStorage: *wanted.Resources.Requests.Storage()},
			AccessModes:                   wanted.AccessModes,
			VolumeMode:                    wanted.VolumeMode,
			StorageClassName:              class.Name,
			PersistentVolumeReclaimPolicy: ptr.Deref(class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete),
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				Local: &corev1.LocalVolumeSource{Path: path.Join(node.Annotations[localvolume.RootAnnotation], name)},
			},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{
				NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}},
			}},
		},
	}
	if losesFolder(volume) {
		volume.Finalizers = []string{localvolume.Finalizer}
	}
	return claimrules.Reserve(volume, claim)
}

// isLocal reports whether newVolume made the volume.
func isLocal(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[localvolume.ProvisionedBy] == localvolume.Provisioner && volume.Annotations[localvolume.NodeAnnotation] != ""
}

// losesFolder reports whether the volume's data is to go when the volume does.
func losesFolder(volume *corev1.PersistentVolume) bool {
	return isLocal(volume) && volume.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
}
