package binding

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

// source answers the scheduler from the view.
type source struct{ *view.Reader }

func (s source) Nodes() []*corev1.Node { return view.All[*corev1.Node](s.Reader) }

var withAffinity = view.NewSubset(func(pod *corev1.Pod) bool {
	affinity := pod.Spec.Affinity
	return affinity != nil && (affinity.PodAffinity != nil || affinity.PodAntiAffinity != nil)
})

func (s source) PodsWithAffinity() []*corev1.Pod { return withAffinity.All(s.Reader) }

func (s source) Silent(node string) bool {
	return view.Get[*reports.Silence](s.Reader, "", node) != nil
}

func (s source) ToleratesSilence(pod *corev1.Pod) bool {
	return podstate.OwnToleration(s.Reader, pod) != nil
}

func (s source) Namespace(name string) *corev1.Namespace {
	return view.Get[*corev1.Namespace](s.Reader, "", name)
}

func (s source) Claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return view.Get[*corev1.PersistentVolumeClaim](s.Reader, namespace, name)
}

func (s source) Volume(name string) *corev1.PersistentVolume {
	return view.Get[*corev1.PersistentVolume](s.Reader, "", name)
}

func (s source) Volumes() []*corev1.PersistentVolume {
	return view.All[*corev1.PersistentVolume](s.Reader)
}

func (s source) StorageClass(name string) *storagev1.StorageClass {
	return view.Get[*storagev1.StorageClass](s.Reader, "", name)
}

func (s source) Budgets(namespace string) []*policyv1.PodDisruptionBudget {
	return view.InNamespace[*policyv1.PodDisruptionBudget](s.Reader, namespace)
}
