// Package assignment is the contract between the agent's link to the server
// and the part that runs pods. Everything in it is shared and read-only.
package assignment

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"coracle/proto"
)

// Assignment is a pod that the node should run, with what it refers to.
// An object that does not exist is missing from its map.
type Assignment struct {
	// Pod's status is the stored one at some past moment: good for adopting the
	// pod, for a terminal phase, and for the conditions of readiness gates.
	Pod        *corev1.Pod
	ConfigMaps map[string]*corev1.ConfigMap
	Secrets    map[string]*corev1.Secret
	// Volumes holds the bound volume of each claim, by the claim's name.
	Volumes map[string]*corev1.PersistentVolume
}

// Cluster is the rest of the cluster as a pod sees it. Only Token blocks; the
// latest report on each pod is kept, and sent again after a reconnect.
type Cluster interface {
	// ReportStatus takes the fields that a node owns. The server keeps the
	// conditions that others set, such as PodScheduled.
	ReportStatus(pod *corev1.Pod, status *corev1.PodStatus)
	// ReportGone says that nothing is left of a pod that has a deletionTimestamp.
	ReportGone(pod *corev1.Pod)
	// Event's fieldPath is empty or like "spec.containers{web}".
	Event(pod *corev1.Pod, fieldPath, eventType, reason, message string)
	// Token returns a service account token that is bound to the pod.
	Token(ctx context.Context, pod *corev1.Pod, audience string, lifetime time.Duration) (token string, expires time.Time, err error)
	// Services returns a namespace's Services.
	Services(namespace string) []*proto.Service
}
