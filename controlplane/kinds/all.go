package kinds

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
)

// All returns every stored kind. Callers share the result and must not change it.
func All() []*Kind { return all() }

var all = sync.OnceValue(func() []*Kind {
	v1 := corev1.SchemeGroupVersion
	return []*Kind{
		declaration[*corev1.Namespace]{version: v1, resource: "namespaces", list: &corev1.NamespaceList{}, short: "ns", clusterWide: true}.kind(),
		declaration[*corev1.ConfigMap]{version: v1, resource: "configmaps", list: &corev1.ConfigMapList{}, short: "cm"}.kind(),
		declaration[*corev1.Pod]{version: v1, resource: "pods", list: &corev1.PodList{}, short: "po", inAll: true}.kind(),
		declaration[*corev1.Service]{version: v1, resource: "services", list: &corev1.ServiceList{}, short: "svc", inAll: true}.kind(),
	}
})
