// Package namedports lists the ports of a pod that a NetworkPolicy can name.
package namedports

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/sidecars"
)

// Key is how Of lists a port, such as "TCP/http".
func Key(protocol corev1.Protocol, name string) string {
	return string(cmp.Or(protocol, corev1.ProtocolTCP)) + "/" + name
}

// Of returns the numbers of a pod's named ports. The first container to use a name has it.
func Of(pod *corev1.Pod) map[string]int32 {
	numbers := map[string]int32{}
	for _, container := range sidecars.AndMain(pod) {
		for _, port := range container.Ports {
			if key := Key(port.Protocol, port.Name); port.Name != "" && numbers[key] == 0 {
				numbers[key] = port.ContainerPort
			}
		}
	}
	return numbers
}
