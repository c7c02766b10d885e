package failover

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/fence/identity"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/claimrules"
	"coracle/internal/localvolume"
)

// successorKey holds, on a volume that is being left behind, the claim that is
// to replace its own. So a crash between deleting the one and creating the other loses nothing.
const successorKey = "fence.coracle/successor-v1"

type claim = corev1.PersistentVolumeClaim

// anchor says which volume keeps the pod on its node, if one does.
func anchor(r *view.Reader, pod *corev1.Pod, id identity.Identity) string {
	for _, use := range claimrules.Uses(pod) {
		c := view.Get[*claim](r, pod.Namespace, use.Claim)
		if c == nil {
			continue
		}
		switch volume := view.Get[*corev1.PersistentVolume](r, "", c.Spec.VolumeName); {
		case volume == nil:
		case volume.Spec.NFS != nil:
			return fmt.Sprintf("the fence cannot hold the NFS volume of claim %s", c.Name)
		case use.Template != nil: // it goes with the pod
		case !id.NewVolume:
			return fmt.Sprintf(`the data of claim %s is there; "fence,new-volume" would start with an empty volume elsewhere`, c.Name)
		case volume.Annotations[localvolume.NodeAnnotation] == "":
			return fmt.Sprintf("the volume of claim %s was made by hand, so there is no new one to be had", c.Name)
		case slices.ContainsFunc(users(r, c), func(other *corev1.Pod) bool { return identity.Of(r, other).Workload != id.Workload }):
			return fmt.Sprintf("another workload uses claim %s too", c.Name)
		}
	}
	return ""
}

func users(r *view.Reader, c *claim) []*corev1.Pod {
	return slices.DeleteFunc(view.InNamespace[*corev1.Pod](r, c.Namespace), func(pod *corev1.Pod) bool {
		return removed(pod) || !claimrules.UsedBy(pod, c.Name)
	})
}

// planVolume leaves a lost node's volume behind, for a pod that cannot be placed
// because of it. A claim is bound only once, so the claim is made anew.
func (f failover) planVolume(pass plan.Pass, volume *corev1.PersistentVolume) (p plan.Plan) {
	ref, node := volume.Spec.ClaimRef, volume.Annotations[localvolume.NodeAnnotation]
	if ref == nil || node == "" {
		return p
	}
	text, begun := volume.Annotations[successorKey]
	due, lost := f.givenUpAt(pass, node)
	if !begun && !lost {
		return p
	}
	current := view.Get[*claim](pass.View, ref.Namespace, ref.Name)
	old := current != nil && current.UID == ref.UID
	unwanted := old && current.DeletionTimestamp == nil && lost && reached(pass, &p, due) && onlyInTheWay(pass.View, current)
	var successor claim
	switch {
	case unwanted && !begun:
		p.Do(plan.Update, kept(volume, current))
	case unwanted:
		message := fmt.Sprintf("Replacing the claim with an empty one, as node %s is silent. Volume %s keeps the old data until you delete it", node, volume.Name)
		p.Add(plan.Write{Verb: plan.Delete, Object: current, Done: plan.Warning(volume, "LeftBehind", message)})
	case !begun || old && current.DeletionTimestamp != nil:
	case current == nil && open(pass.View, ref.Namespace) && json.Unmarshal([]byte(text), &successor) == nil:
		successor.Namespace, successor.Name = ref.Namespace, ref.Name
		p.Add(plan.Write{Verb: plan.Create, Object: &successor, Failed: plan.Warning(volume, "FailedCreate", "{error}")})
	default:
		done := volume.DeepCopy()
		delete(done.Annotations, successorKey)
		p.Do(plan.Update, done)
	}
	return p
}

// onlyInTheWay reports whether all the claim's pods wait for a node, and would take an empty volume to get one.
func onlyInTheWay(r *view.Reader, c *claim) bool {
	pods := users(r, c)
	return len(pods) > 0 && !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" || !podstate.Active(pod) || !identity.Of(r, pod).NewVolume
	})
}

// kept returns the volume as one that outlives its claim, and names that claim's successor.
func kept(volume *corev1.PersistentVolume, old *claim) *corev1.PersistentVolume {
	successor := claim{Spec: old.Spec, ObjectMeta: metav1.ObjectMeta{
		Labels: old.Labels, Annotations: maps.Clone(old.Annotations), OwnerReferences: old.OwnerReferences, Finalizers: old.Finalizers,
	}}
	successor.Spec.VolumeName = ""
	for _, key := range []string{volumehelpers.AnnBindCompleted, volumehelpers.AnnBoundByController, volumehelpers.AnnSelectedNode} {
		delete(successor.Annotations, key)
	}
	text, _ := json.Marshal(successor) // it was decoded, so it encodes
	volume = volume.DeepCopy()
	volume.Annotations[successorKey] = string(text)
	volume.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimRetain
	return volume
}

func open(r *view.Reader, namespace string) bool {
	stored := r.Lifecycle(view.KeyFor[*corev1.Namespace]("", namespace))
	return stored != nil && stored.GetDeletionTimestamp() == nil
}
