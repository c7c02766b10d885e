package quota

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/controlplane/kinds"
	"coracle/controlplane/view"
)

// Count returns what the stored objects use of each of a quota's resources, and
// when time alone will next change that, or zero.
func Count(r *view.Reader, quota *corev1.ResourceQuota, now time.Time) (used corev1.ResourceList, changes time.Time) {
	used, users := corev1.ResourceList{}, sets.Set[schema.GroupResource]{}
	for name := range quota.Spec.Hard {
		used[name] = count(0)
		users.Insert(userOf(name))
	}
	for of := range users {
		for _, object := range r.OfKind(kindOf(of), quota.Namespace) {
			add(used, charge(quota, of, object, now))
			if at := writtenOff(object); at.After(now) && (changes.IsZero() || at.Before(changes)) {
				changes = at
			}
		}
	}
	return used, changes
}

// charge returns what an object uses of one quota.
func charge(quota *corev1.ResourceQuota, of schema.GroupResource, object view.Object, now time.Time) corev1.ResourceList {
	if object == nil || !covers(quota, object) {
		return nil
	}
	return usageOf(of, object, now)
}

// add grows only the amounts that the total already has.
func add(total, usage corev1.ResourceList) {
	for name, amount := range usage {
		if sum, limited := total[name]; limited {
			sum.Add(amount)
			total[name] = sum
		}
	}
}

// kindOf returns the kind that the view holds a resource's objects under.
func kindOf(of schema.GroupResource) string {
	for _, kind := range kinds.All() {
		if kind.Resource == of.Resource && kind.GroupVersion.Group == of.Group {
			return kind.Name
		}
	}
	return of.String()
}
