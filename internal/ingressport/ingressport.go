// Package ingressport names the built-in Ingress's ports, and the node conditions that tell of them.
package ingressport

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Port is a TCP port on every address of a node.
type Port uint32

const (
	HTTP  Port = 80
	HTTPS Port = 443
)

// All lists the ports.
var All = [...]Port{HTTP, HTTPS}

// Condition is true on a node that listens on the port, and absent while there is no Ingress to serve.
func (p Port) Condition() corev1.NodeConditionType {
	return corev1.NodeConditionType(fmt.Sprint("IngressPort", p))
}
