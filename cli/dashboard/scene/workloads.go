package scene

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/kubectl/pkg/util/deployment"
	"k8s.io/utils/ptr"
)

// Workload is something that keeps pods.
type Workload struct {
	// Ready and Desired count completions for a Job.
	Ready    int32 `json:"ready"`
	Desired  int32 `json:"desired"`
	Revision int64 `json:"revision"`
	Paused   bool  `json:"paused"`
	Job      bool  `json:"job"`
}

// RevisionOf returns the number of a Deployment, a ReplicaSet or a ControllerRevision.
func RevisionOf(object metav1.Object) int64 {
	if stored, ok := object.(*appsv1.ControllerRevision); ok {
		return stored.Revision
	}
	number, _ := strconv.ParseInt(object.GetAnnotations()[deployment.RevisionAnnotation], 10, 64) // none is zero
	return number
}

func deploymentOf(d *appsv1.Deployment) Workload {
	return Workload{Ready: d.Status.ReadyReplicas, Desired: *d.Spec.Replicas, Revision: RevisionOf(d), Paused: d.Spec.Paused}
}

func jobOf(job *batchv1.Job) Workload {
	return Workload{Ready: job.Status.Succeeded, Desired: ptr.Deref(job.Spec.Completions, 1), Paused: ptr.Deref(job.Spec.Suspend, false), Job: true}
}

// history leads from a pod to its workload and its revision.
type history struct {
	sets      map[types.UID]*appsv1.ReplicaSet
	revisions map[string]int64    // by the key of a ControllerRevision
	newest    map[types.UID]int64 // by its owner
}

func historyOf(objects []any) history {
	h := history{map[types.UID]*appsv1.ReplicaSet{}, map[string]int64{}, map[types.UID]int64{}}
	for _, object := range objects {
		switch object := object.(type) {
		case *appsv1.ReplicaSet:
			h.sets[object.UID] = object
		case *appsv1.ControllerRevision:
			h.revisions[key("", object)] = object.Revision
			if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
				h.newest[owner.UID] = max(h.newest[owner.UID], object.Revision)
			}
		}
	}
	return h
}

func (h history) originOf(pod *corev1.Pod) (workload string, revision int64) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return "", 0
	}
	if set := h.sets[owner.UID]; set != nil {
		if above := metav1.GetControllerOfNoCopy(set); above != nil {
			return Key(above.Kind, pod.Namespace, above.Name), RevisionOf(set)
		}
	}
	// A StatefulSet's pod names its revision in full, and a DaemonSet's by the hash alone.
	hash := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	revision = max(h.revisions[Key("", pod.Namespace, hash)], h.revisions[Key("", pod.Namespace, owner.Name+"-"+hash)])
	return Key(owner.Kind, pod.Namespace, owner.Name), revision
}
