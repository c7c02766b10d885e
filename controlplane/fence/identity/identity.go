// Package identity says which workload a pod stands for, and what that asks of the fence.
package identity

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/view"
	"coracle/proto"
)

// Identity is what a pod shares with its replacement.
type Identity struct {
	Name string
	// Copies is how many pods may hold it at once: one, or a Deployment's replicas.
	Copies int
	// Workload is nil for a pod with no StatefulSet or Deployment.
	Workload          view.Object
	Fenced, NewVolume bool
}

// Of returns the pod's identity.
func Of(r *view.Reader, pod *corev1.Pod) Identity {
	id := Identity{Name: view.KeyOf(pod).String(), Copies: 1}
	if set, found := ownership.ControllerOf[*appsv1.StatefulSet](r, pod); found {
		id.Workload = set
	} else if rs, found := ownership.ControllerOf[*appsv1.ReplicaSet](r, pod); found {
		if d, found := ownership.ControllerOf[*appsv1.Deployment](r, rs); found {
			id.Name, id.Copies, id.Workload = view.KeyOf(d).String(), int(ptr.Deref(d.Spec.Replicas, 1)), d
		}
	}
	if id.Workload != nil && annotations.EscapesFence(&pod.Spec) == "" {
		id.Fenced, id.NewVolume = annotations.Failover(id.Workload)
	}
	return id
}

// Gated reports whether the pod was created with its gate, and so has never had
// a network without the server's leave.
func Gated(pod *corev1.Pod) bool { return metav1.HasLabel(pod.ObjectMeta, proto.GatedLabel) }

// Mark labels a new pod whose workload asks for the fence. For an update, old
// is the stored pod, and the label stays as it was.
func Mark(r *view.Reader, pod, old *corev1.Pod) {
	if old == nil && Of(r, pod).Fenced || old != nil && Gated(old) {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, proto.GatedLabel, "true")
	} else {
		delete(pod.Labels, proto.GatedLabel)
	}
}
