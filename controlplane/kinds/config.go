package kinds

import corev1 "k8s.io/api/core/v1"

// A ConfigMap's or Secret's generation counts the changes to its data, for
// coracle/restart-on-change. A new one has none, as in Kubernetes.

func prepareConfigMap(config, old *corev1.ConfigMap) {
	if old != nil && (differ(config.Data, old.Data) || differ(config.BinaryData, old.BinaryData)) {
		config.Generation = old.Generation + 1
	}
}

func prepareSecret(secret, old *corev1.Secret) {
	if old != nil && differ(secret.Data, old.Data) {
		secret.Generation = old.Generation + 1
	}
}
