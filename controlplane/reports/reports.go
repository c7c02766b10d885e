// Package reports declares what agents tell the server. The gateway puts these
// objects in the view, and controllers turn them into stored status. They are
// never stored themselves: a new server hears them again.
package reports

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeReport is a connected node's account of itself. It has no Ready
// condition until the node knows whether it can run pods.
type NodeReport struct {
	metav1.ObjectMeta
	Status corev1.NodeStatus
}

// PodReport is a node's account of one pod. Its name is the pod's UID.
type PodReport struct {
	metav1.ObjectMeta
	Status corev1.PodStatus
	// Gone says that nothing of a deleted pod is left on the node.
	Gone bool
}

// Address is a pod's new address, which other nodes' policies need sooner than
// its status tells it. Its name is the pod's UID.
type Address struct {
	metav1.ObjectMeta
	IP string
}

// Silence exists, under a node's name, while that node misses its heartbeats.
type Silence struct {
	metav1.ObjectMeta
	// Lost says that it has lasted long enough for the node to be NotReady.
	Lost bool
}

// Routed exists, under a pod's UID, while some connected node may send that pod new connections.
type Routed struct {
	metav1.ObjectMeta
}
