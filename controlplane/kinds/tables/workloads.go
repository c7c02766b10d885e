package tables

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
)

// withTemplate adds the wide columns that describe a workload's pods.
func (t Table[T]) withTemplate(spec func(T) *corev1.PodSpec) Table[T] {
	return append(t,
		text("Containers", func(object T) string { return containerNames(spec(object)) }).wide(),
		text("Images", func(object T) string { return containerImages(spec(object)) }).wide())
}

func (t Table[T]) withSelector(selector func(T) *metav1.LabelSelector) Table[T] {
	return append(t, text("Selector", func(object T) string { return metav1.FormatLabelSelector(selector(object)) }).wide())
}

func outOf(ready int32, wanted *int32) string {
	return fmt.Sprintf("%d/%d", ready, ptr.Deref(wanted, 1))
}

// ReplicationControllers is the table of ReplicationControllers.
func ReplicationControllers() Table[*corev1.ReplicationController] {
	type rc = *corev1.ReplicationController
	return aged(
		number("Desired", func(r rc) int32 { return ptr.Deref(r.Spec.Replicas, 1) }),
		number("Current", func(r rc) int32 { return r.Status.Replicas }),
		number("Ready", func(r rc) int32 { return r.Status.ReadyReplicas }),
	).withTemplate(func(r rc) *corev1.PodSpec { return &r.Spec.Template.Spec }).
		withSelector(func(r rc) *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: r.Spec.Selector} })
}

// ReplicaSets is the table of ReplicaSets.
func ReplicaSets() Table[*appsv1.ReplicaSet] {
	return aged(
		number("Desired", func(r *appsv1.ReplicaSet) int32 { return ptr.Deref(r.Spec.Replicas, 1) }),
		number("Current", func(r *appsv1.ReplicaSet) int32 { return r.Status.Replicas }),
		number("Ready", func(r *appsv1.ReplicaSet) int32 { return r.Status.ReadyReplicas }),
	).withTemplate(func(r *appsv1.ReplicaSet) *corev1.PodSpec { return &r.Spec.Template.Spec }).
		withSelector(func(r *appsv1.ReplicaSet) *metav1.LabelSelector { return r.Spec.Selector })
}

// Deployments is the table of Deployments.
func Deployments() Table[*appsv1.Deployment] {
	return aged(
		text("Ready", func(d *appsv1.Deployment) string { return outOf(d.Status.ReadyReplicas, d.Spec.Replicas) }),
		number("Up-to-date", func(d *appsv1.Deployment) int32 { return d.Status.UpdatedReplicas }),
		number("Available", func(d *appsv1.Deployment) int32 { return d.Status.AvailableReplicas }),
	).withTemplate(func(d *appsv1.Deployment) *corev1.PodSpec { return &d.Spec.Template.Spec }).
		withSelector(func(d *appsv1.Deployment) *metav1.LabelSelector { return d.Spec.Selector })
}

// StatefulSets is the table of StatefulSets.
func StatefulSets() Table[*appsv1.StatefulSet] {
	return aged(
		text("Ready", func(s *appsv1.StatefulSet) string { return outOf(s.Status.ReadyReplicas, s.Spec.Replicas) }),
	).withTemplate(func(s *appsv1.StatefulSet) *corev1.PodSpec { return &s.Spec.Template.Spec })
}

// DaemonSets is the table of DaemonSets.
func DaemonSets() Table[*appsv1.DaemonSet] {
	return aged(
		number("Desired", func(d *appsv1.DaemonSet) int32 { return d.Status.DesiredNumberScheduled }),
		number("Current", func(d *appsv1.DaemonSet) int32 { return d.Status.CurrentNumberScheduled }),
		number("Ready", func(d *appsv1.DaemonSet) int32 { return d.Status.NumberReady }),
		number("Up-to-date", func(d *appsv1.DaemonSet) int32 { return d.Status.UpdatedNumberScheduled }),
		number("Available", func(d *appsv1.DaemonSet) int32 { return d.Status.NumberAvailable }),
		text("Node Selector", func(d *appsv1.DaemonSet) string { return labels.FormatLabels(d.Spec.Template.Spec.NodeSelector) }),
	).withTemplate(func(d *appsv1.DaemonSet) *corev1.PodSpec { return &d.Spec.Template.Spec }).
		withSelector(func(d *appsv1.DaemonSet) *metav1.LabelSelector { return d.Spec.Selector })
}

// ControllerRevisions is the table of revisions.
func ControllerRevisions() Table[*appsv1.ControllerRevision] {
	return aged(
		text("Controller", func(r *appsv1.ControllerRevision) string {
			owner := metav1.GetControllerOfNoCopy(r)
			if owner == nil {
				return none
			}
			return strings.ToLower(schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind().String()) + "/" + owner.Name
		}),
		number("Revision", func(r *appsv1.ControllerRevision) int64 { return r.Revision }),
	)
}
