package link

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/agent/assignment"
	"coracle/internal/podrefs"
)

type byName[T any] map[types.NamespacedName]*T

func assignmentsOf(objects map[string]any) map[types.UID]assignment.Assignment {
	var pods []*corev1.Pod
	configMaps, secrets, volumes := byName[corev1.ConfigMap]{}, byName[corev1.Secret]{}, byName[corev1.PersistentVolume]{}
	for _, object := range objects {
		switch object := object.(type) {
		case *corev1.Pod:
			pods = append(pods, object)
		case *corev1.ConfigMap:
			configMaps.set(object.Namespace, object.Name, object)
		case *corev1.Secret:
			secrets.set(object.Namespace, object.Name, object)
		case *corev1.PersistentVolume:
			if claim := object.Spec.ClaimRef; claim != nil {
				volumes.set(claim.Namespace, claim.Name, object)
			}
		}
	}
	all := make(map[types.UID]assignment.Assignment, len(pods))
	for _, pod := range pods {
		refs := podrefs.Of(pod)
		all[pod.UID] = assignment.Assignment{
			Pod:        pod,
			ConfigMaps: configMaps.pick(pod.Namespace, refs.ConfigMaps),
			Secrets:    secrets.pick(pod.Namespace, refs.Secrets),
			Volumes:    volumes.pick(pod.Namespace, refs.Claims),
		}
	}
	return all
}

func (b byName[T]) set(namespace, name string, object *T) {
	b[types.NamespacedName{Namespace: namespace, Name: name}] = object
}

func (b byName[T]) pick(namespace string, names []string) map[string]*T {
	picked := map[string]*T{}
	for _, name := range names {
		if object := b[types.NamespacedName{Namespace: namespace, Name: name}]; object != nil {
			picked[name] = object
		}
	}
	return picked
}
