// Package podrefs lists the objects that a pod refers to.
package podrefs

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
)

// Refs holds names in the pod's namespace. A name may appear more than once.
type Refs struct {
	ConfigMaps, Secrets, Claims []string
}

// Of returns all that a node needs in order to run the pod.
func Of(pod *corev1.Pod) Refs {
	var refs Refs
	for _, secret := range pod.Spec.ImagePullSecrets {
		refs.Secrets = append(refs.Secrets, secret.Name)
	}
	for i := range pod.Spec.Volumes {
		refs.addVolume(pod, &pod.Spec.Volumes[i])
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			refs.addEnv(containers[i].EnvFrom, containers[i].Env)
		}
	}
	for _, container := range pod.Spec.EphemeralContainers {
		refs.addEnv(container.EnvFrom, container.Env)
	}
	return refs
}

func (r *Refs) addVolume(pod *corev1.Pod, volume *corev1.Volume) {
	switch {
	case volume.ConfigMap != nil:
		r.ConfigMaps = append(r.ConfigMaps, volume.ConfigMap.Name)
	case volume.Secret != nil:
		r.Secrets = append(r.Secrets, volume.Secret.SecretName)
	case volume.PersistentVolumeClaim != nil:
		r.Claims = append(r.Claims, volume.PersistentVolumeClaim.ClaimName)
	case volume.Ephemeral != nil:
		r.Claims = append(r.Claims, ephemeral.VolumeClaimName(pod, volume))
	case volume.Projected != nil:
		for _, source := range volume.Projected.Sources {
			if source.ConfigMap != nil {
				r.ConfigMaps = append(r.ConfigMaps, source.ConfigMap.Name)
			}
			if source.Secret != nil {
				r.Secrets = append(r.Secrets, source.Secret.Name)
			}
		}
	}
}

func (r *Refs) addEnv(sources []corev1.EnvFromSource, variables []corev1.EnvVar) {
	for _, source := range sources {
		if source.ConfigMapRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, source.ConfigMapRef.Name)
		}
		if source.SecretRef != nil {
			r.Secrets = append(r.Secrets, source.SecretRef.Name)
		}
	}
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
			r.ConfigMaps = append(r.ConfigMaps, from.ConfigMapKeyRef.Name)
		} else if from != nil && from.SecretKeyRef != nil {
			r.Secrets = append(r.Secrets, from.SecretKeyRef.Name)
		}
	}
}
