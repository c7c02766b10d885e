package statefulset

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

type claim = corev1.PersistentVolumeClaim

// ensureClaims creates an ordinal's missing claims, and reports whether a new pod
// may use them all. It may not use one that is on its way out.
func (r *roster) ensureClaims(ordinal int) bool {
	podName, usable := r.podName(ordinal), true
	for i := range r.set.Spec.VolumeClaimTemplates {
		template := &r.set.Spec.VolumeClaimTemplates[i]
		name := template.Name + "-" + podName
		stored := view.Get[*claim](r.Pass.View, r.set.Namespace, name)
		switch {
		case stored == nil:
			r.write(plan.Create, &claim{
				ObjectMeta: metav1.ObjectMeta{
					Namespace: r.set.Namespace, Name: name,
					Labels:          labels.Merge(template.Labels, r.set.Spec.Selector.MatchLabels),
					Annotations:     maps.Clone(template.Annotations),
					Finalizers:      slices.Clone(template.Finalizers),
					OwnerReferences: r.claimOwners(ordinal),
				},
				Spec: *template.Spec.DeepCopy(),
			}, "Claim "+name+" Pod "+podName, "success")
		case stored.DeletionTimestamp != nil:
			r.Plan.Record(r.failed(plan.Create, "Pod "+podName, "pvc "+name+" is being deleted"))
			usable = false
		case r.goesWithPod(stored, ordinal):
			usable = false
		}
	}
	return usable
}

// goesWithPod reports whether the claim belongs to the ordinal's pod, past or present.
func (r *roster) goesWithPod(c *claim, ordinal int) bool {
	ref := metav1.GetControllerOfNoCopy(c)
	return ref != nil && ref.Kind == view.KindOf[*corev1.Pod]() && ref.Name == r.podName(ordinal)
}

// claimOwners turns the retention policy into the owner whose deletion takes the claim with it.
func (r *roster) claimOwners(ordinal int) []metav1.OwnerReference {
	policy := ptr.Deref(r.set.Spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	pod := r.pods[ordinal]
	switch {
	case policy.WhenScaled == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && pod != nil && !r.wanted(ordinal):
		return []metav1.OwnerReference{ownership.Reference(pod)}
	case policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType:
		return []metav1.OwnerReference{ownership.Reference(r.set)}
	}
	return nil
}

// applyRetention keeps the claims' owners in step with the policy. It also visits
// those that have outlived their pods, so that a change to Retain saves them too.
func (r *roster) applyRetention(ordinals []int) {
	for _, template := range r.set.Spec.VolumeClaimTemplates {
		for _, ordinal := range ordinals {
			if c := view.Get[*claim](r.Pass.View, r.set.Namespace, template.Name+"-"+r.podName(ordinal)); c != nil {
				r.setOwners(c, ordinal)
			}
		}
		for _, c := range view.ControlledBy[*claim](r.Pass.View, r.set) {
			if ordinal := ordinalOf(template.Name+"-"+r.set.Name, c.Name); ordinal >= 0 && r.pods[ordinal] == nil {
				r.setOwners(c, ordinal)
			}
		}
	}
}

func (r *roster) setOwners(c *claim, ordinal int) {
	have, want := metav1.GetControllerOfNoCopy(c), r.claimOwners(ordinal)
	settled := have == nil && len(want) == 0 || have != nil && len(want) > 0 && have.UID == want[0].UID
	foreign := have != nil && have.UID != r.set.UID && !r.goesWithPod(c, ordinal)
	if settled || foreign || c.DeletionTimestamp != nil {
		return
	}
	c = c.DeepCopy()
	others := slices.DeleteFunc(c.OwnerReferences, func(ref metav1.OwnerReference) bool {
		return ref.UID == r.set.UID || ptr.Deref(ref.Controller, false)
	})
	c.OwnerReferences = append(others, want...)
	r.Plan.Do(plan.Update, c)
}
