package configwatch

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/internal/podrefs"
)

// sources returns the ConfigMaps and Secrets whose data a pod's containers see,
// by names like "Secret db", and for each whether the pod needs it in order to start.
func sources(spec *corev1.PodSpec) map[string]bool {
	pod := &corev1.Pod{Spec: *spec.DeepCopy()}
	pod.Spec.ImagePullSecrets = nil
	required := map[string]bool{}
	mark := func(is bool) {
		refs := podrefs.Of(pod)
		for _, name := range refs.ConfigMaps {
			required["ConfigMap "+name] = is
		}
		for _, name := range refs.Secrets {
			required["Secret "+name] = is
		}
	}
	mark(false)
	dropOptional(&pod.Spec)
	mark(true)
	return required
}

func dropOptional(spec *corev1.PodSpec) {
	yes := func(optional *bool) bool { return ptr.Deref(optional, false) }
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		if v.Projected != nil {
			v.Projected.Sources = slices.DeleteFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool {
				return s.ConfigMap != nil && yes(s.ConfigMap.Optional) || s.Secret != nil && yes(s.Secret.Optional)
			})
		}
		return v.ConfigMap != nil && yes(v.ConfigMap.Optional) || v.Secret != nil && yes(v.Secret.Optional)
	})
	spec.Containers, spec.InitContainers = append(spec.Containers, spec.InitContainers...), nil
	for i := range spec.Containers {
		c := &spec.Containers[i]
		c.EnvFrom = slices.DeleteFunc(c.EnvFrom, func(s corev1.EnvFromSource) bool {
			return s.ConfigMapRef != nil && yes(s.ConfigMapRef.Optional) || s.SecretRef != nil && yes(s.SecretRef.Optional)
		})
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool {
			from := ptr.Deref(v.ValueFrom, corev1.EnvVarSource{})
			return from.ConfigMapKeyRef != nil && yes(from.ConfigMapKeyRef.Optional) || from.SecretKeyRef != nil && yes(from.SecretKeyRef.Optional)
		})
	}
}
