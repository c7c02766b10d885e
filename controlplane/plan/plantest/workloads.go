package plantest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/view"
)

// Claim returns a small claim.
func Claim(name string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Mi")}},
	}}
}

// Template returns a template that Selector picks.
func Template(image string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: Selector().MatchLabels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
}

// Selector picks the pods of Template.
func Selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
}

// Pods returns the pods that pass every test.
func (c *Cluster) Pods(tests ...func(*corev1.Pod) bool) []*corev1.Pod {
	return slices.DeleteFunc(All[*corev1.Pod](c), func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(tests, func(test func(*corev1.Pod) bool) bool { return !test(pod) })
	})
}

// Serving reports whether a pod is active and Ready.
func Serving(pod *corev1.Pod) bool { return podstate.Active(pod) && podstate.Ready(pod) }

// Runs returns a test for the pods of an image.
func Runs(image string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image }
}

// On returns a test for the pods of a node.
func On(node string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Spec.NodeName == node }
}

// Born returns the pod that a change created, or nil.
func Born(before, after view.Object) *corev1.Pod {
	if pod, isPod := after.(*corev1.Pod); isPod && before == nil {
		return pod
	}
	return nil
}

// Condemned returns the pod that a change deleted, as it was before, or nil.
func Condemned(before, after view.Object) *corev1.Pod {
	if pod, isPod := before.(*corev1.Pod); isPod && pod.DeletionTimestamp == nil && (after == nil || after.GetDeletionTimestamp() != nil) {
		return pod
	}
	return nil
}

// Launch creates an object with those changes, and lets the cluster finish.
func Launch[O view.Object](c *Cluster, object O, changes ...func(O)) {
	c.t.Helper()
	for _, change := range changes {
		change(object)
	}
	c.Create(object)
	c.Finish()
}

// Apply makes each edit to the named object in turn, and lets the cluster finish after each.
func Apply[O view.Object](c *Cluster, name string, changes ...func(O)) {
	c.t.Helper()
	for _, change := range changes {
		Edit(c, name, change)
		c.Finish()
	}
}
