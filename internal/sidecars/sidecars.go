// Package sidecars tells the containers that last as long as their pod from those that prepare it.
package sidecars

import corev1 "k8s.io/api/core/v1"

// AndMain returns the pod's main containers, and then its sidecars.
func AndMain(pod *corev1.Pod) []*corev1.Container {
	containers := make([]*corev1.Container, 0, len(pod.Spec.Containers))
	for i := range pod.Spec.Containers {
		containers = append(containers, &pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if policy := pod.Spec.InitContainers[i].RestartPolicy; policy != nil && *policy == corev1.ContainerRestartPolicyAlways {
			containers = append(containers, &pod.Spec.InitContainers[i])
		}
	}
	return containers
}
