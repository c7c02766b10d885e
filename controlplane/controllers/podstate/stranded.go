package podstate

import (
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

// admittedSeconds is the toleration that admission gives a pod that has none.
const admittedSeconds = 300

// Stranded reports whether the pod's node is silent and the pod's author did not
// ask to sit that out. While the author's toleration lasts, recheck is its end.
func Stranded(r *view.Reader, pod *corev1.Pod, now time.Time) (stranded bool, recheck time.Time) {
	if pod.Spec.NodeName == "" || Finished(pod) {
		return false, time.Time{}
	}
	node := view.Get[*corev1.Node](r, "", pod.Spec.NodeName)
	if !NodeLost(node) {
		return false, time.Time{}
	}
	own := OwnToleration(r, pod)
	if own == nil {
		return true, time.Time{}
	}
	if own.TolerationSeconds == nil {
		return false, time.Time{}
	}
	end := NodeCondition(node).LastTransitionTime.Add(time.Duration(min(*own.TolerationSeconds, math.MaxInt32)) * time.Second)
	if now.Before(end) {
		return false, end
	}
	return true, time.Time{}
}

// OwnToleration is the pod's toleration of an unreachable node, unless admission
// added it. Only the template can tell admission's from an author's 300 s.
func OwnToleration(r *view.Reader, pod *corev1.Pod) *corev1.Toleration {
	toleration := unreachableToleration(&pod.Spec)
	if toleration == nil || toleration.TolerationSeconds == nil || *toleration.TolerationSeconds != admittedSeconds {
		return toleration
	}
	if template := TemplateOf(r, pod); template != nil {
		return unreachableToleration(&template.Spec)
	}
	return nil
}

func unreachableToleration(spec *corev1.PodSpec) *corev1.Toleration {
	i := slices.IndexFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == "" || t.Key == corev1.TaintNodeUnreachable) && t.Value == "" &&
			(t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
	})
	if i < 0 {
		return nil
	}
	return &spec.Tolerations[i]
}

// TemplateOf returns the template of the pod's controller, or nil if that is gone or of a kind not listed here.
func TemplateOf(r *view.Reader, pod *corev1.Pod) *corev1.PodTemplateSpec {
	ref := metav1.GetControllerOfNoCopy(pod)
	if ref == nil {
		return nil
	}
	switch owner := r.Object(view.Key{Kind: ref.Kind, Namespace: pod.Namespace, Name: ref.Name}).(type) {
	case *appsv1.ReplicaSet:
		return &owner.Spec.Template
	case *corev1.ReplicationController:
		return owner.Spec.Template
	case *appsv1.StatefulSet:
		return &owner.Spec.Template
	case *batchv1.Job:
		return &owner.Spec.Template
	}
	return nil
}
