// Package downward tells a pod about itself: the values behind fieldRef and
// resourceFieldRef, for variables and for files alike. It does no I/O.
package downward

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/resource"
)

// Facts is all that a pod can ask about.
type Facts struct {
	Pod           *corev1.Pod
	HostIP, PodIP string
	// Allocatable stands in for a limit that a container does not set.
	Allocatable corev1.ResourceList
}

// Field returns the value at a path such as "metadata.labels['app']".
func (f Facts) Field(path string) (string, error) {
	switch path {
	case "metadata.name":
		return f.Pod.Name, nil
	case "metadata.namespace":
		return f.Pod.Namespace, nil
	case "metadata.uid":
		return string(f.Pod.UID), nil
	case "metadata.labels":
		return listing(f.Pod.Labels), nil
	case "metadata.annotations":
		return listing(f.Pod.Annotations), nil
	case "spec.nodeName", "spec.host":
		return f.Pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return f.Pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return f.HostIP, nil
	case "status.podIP", "status.podIPs":
		return f.PodIP, nil
	}
	if rest, ok := strings.CutSuffix(path, "']"); ok {
		switch field, key, _ := strings.Cut(rest, "['"); field {
		case "metadata.labels":
			return f.Pod.Labels[key], nil
		case "metadata.annotations":
			return f.Pod.Annotations[key], nil
		}
	}
	return "", fmt.Errorf("unsupported fieldPath: %s", path)
}

func listing(pairs map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, pairs[key]))
	}
	return strings.Join(lines, "\n")
}

// Resource returns a request or a limit of the container that the selector
// names, or else of the one that asks.
func (f Facts) Resource(selector *corev1.ResourceFieldSelector, asker *corev1.Container) (string, error) {
	if name := selector.ContainerName; name != "" || asker == nil {
		all := slices.Concat(f.Pod.Spec.InitContainers, f.Pod.Spec.Containers)
		i := slices.IndexFunc(all, func(c corev1.Container) bool { return c.Name == name })
		if i < 0 {
			return "", fmt.Errorf("resourceFieldRef names the container %q, which the pod lacks", name)
		}
		asker = &all[i]
	}
	limits := corev1.ResourceList{}
	maps.Copy(limits, f.Allocatable)
	for name, limit := range asker.Resources.Limits {
		if !limit.IsZero() {
			limits[name] = limit
		}
	}
	return resource.ExtractContainerResourceValue(selector, &corev1.Container{
		Resources: corev1.ResourceRequirements{Requests: asker.Resources.Requests, Limits: limits},
	})
}
