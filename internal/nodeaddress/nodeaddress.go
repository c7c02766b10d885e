// Package nodeaddress reads a Node's address in the cluster.
package nodeaddress

import corev1 "k8s.io/api/core/v1"

// Of returns the node's InternalIP, or "" until it has reported one.
func Of(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}
