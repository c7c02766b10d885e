package view

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A bucket is a set of objects that a reader can ask for, and so depend on.
type bucket struct {
	index                  index
	kind, namespace, value string
}

type index uint8

const (
	byKey index = iota
	byLifecycle
	byKind
	byNamespace
	byOwner
	byController
	byLabel
	byNode
)

// labelIndexed lists the kinds that are selected often enough to pay for an index.
var labelIndexed = map[string]bool{"Pod": true, "EndpointSlice": true}

func keyBucket(key Key) bucket { return bucket{byKey, key.Kind, key.Namespace, key.Name} }

func lifecycleBucket(key Key) bucket { return bucket{byLifecycle, key.Kind, key.Namespace, key.Name} }

func sameLifecycle(a, b Object) bool {
	return a != nil && b != nil && a.GetUID() == b.GetUID() &&
		a.GetDeletionTimestamp().Equal(b.GetDeletionTimestamp()) && slices.Equal(a.GetFinalizers(), b.GetFinalizers())
}

func bucketsOf(key Key, object Object) []bucket {
	buckets := append(make([]bucket, 0, 16), bucket{index: byKind, kind: key.Kind})
	if key.Namespace != "" {
		controller := ""
		if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
			controller = string(owner.UID)
		}
		buckets = append(buckets,
			bucket{byNamespace, key.Kind, key.Namespace, ""},
			bucket{byNamespace, AnyKind, key.Namespace, ""},
			bucket{byController, key.Kind, key.Namespace, controller})
	}
	for _, owner := range object.GetOwnerReferences() {
		buckets = append(buckets, bucket{index: byOwner, value: string(owner.UID)})
	}
	if labelIndexed[key.Kind] {
		for name, value := range object.GetLabels() {
			buckets = append(buckets, bucket{byLabel, key.Kind, key.Namespace, name + "=" + value})
		}
	}
	if pod, isPod := object.(*corev1.Pod); isPod {
		buckets = append(buckets, bucket{index: byNode, value: pod.Spec.NodeName})
	}
	return buckets
}
