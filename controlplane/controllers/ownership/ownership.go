// Package ownership ties workloads to the objects that they manage. An object
// has at most one controller, which keeps it only while its selector matches.
package ownership

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// groups holds the API group of each kind of owner outside the core group.
var groups = map[string]string{
	"ReplicaSet": "apps", "Deployment": "apps", "StatefulSet": "apps", "DaemonSet": "apps",
	"Job": "batch", "CronJob": "batch",
}

// Reference returns the reference that makes owner an object's controller.
func Reference(owner view.Object) metav1.OwnerReference {
	kind := view.KeyOf(owner).Kind
	return *metav1.NewControllerRef(owner, schema.GroupVersionKind{Group: groups[kind], Version: "v1", Kind: kind})
}

// ControllerOf returns the object's controller if that is a T and still exists.
func ControllerOf[T view.Object](r *view.Reader, object view.Object) (owner T, found bool) {
	ref := metav1.GetControllerOfNoCopy(object)
	if ref == nil || ref.Kind != view.KindOf[T]() {
		return owner, false
	}
	owner, found = r.Object(view.Key{Kind: ref.Kind, Namespace: object.GetNamespace(), Name: ref.Name}).(T)
	return owner, found && owner.GetUID() == ref.UID
}

// Claim returns the objects that owner controls and that belong to it: the selector
// picks them, and they pass the tests. Its writes adopt the orphans that belong and release
// the rest; while there are any, the list is incomplete and the caller must plan nothing else.
func Claim[T interface {
	view.Object
	runtime.Object
}](r *view.Reader, owner view.Object, selector *metav1.LabelSelector, tests ...func(view.Object) bool) (owned []T, writes []plan.Write) {
	controlled := view.ControlledBy[T](r, owner)
	if owner.GetDeletionTimestamp() != nil {
		return controlled, nil
	}
	picks, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		picks = labels.Nothing()
	}
	belongs := func(object T) bool {
		return picks.Matches(labels.Set(object.GetLabels())) && !slices.ContainsFunc(tests, func(test func(view.Object) bool) bool { return !test(object) })
	}
	rewrite := func(object T, add ...metav1.OwnerReference) {
		changed := object.DeepCopyObject().(T)
		others := slices.DeleteFunc(changed.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == owner.GetUID() })
		changed.SetOwnerReferences(append(others, add...))
		writes = append(writes, plan.Write{Verb: plan.Update, Object: changed})
	}
	for _, object := range controlled {
		if !belongs(object) {
			rewrite(object)
		}
	}
	for _, orphan := range view.Orphans[T](r, owner.GetNamespace(), picks) {
		if orphan.GetDeletionTimestamp() == nil && belongs(orphan) {
			rewrite(orphan, Reference(owner))
		}
	}
	return controlled, writes
}

// Report adds the write of an owner's status. It goes last, off the pods' start
// path, unless the API is refusing the other writes, which would hide it for good.
func Report(p *plan.Plan, pass plan.Pass, owner view.Object) {
	at := len(p.Writes)
	if pass.Refused != nil && pass.Refused.Verb != plan.UpdateStatus {
		at = 0
	}
	p.Writes = slices.Insert(p.Writes, at, plan.Write{Verb: plan.UpdateStatus, Object: owner})
}
