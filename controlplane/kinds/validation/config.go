package validation

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const frozen = "field is immutable when `immutable` is set"

// ConfigMap checks a ConfigMap.
func ConfigMap(config, old *corev1.ConfigMap) (errs field.ErrorList) {
	p := root(&errs)
	dataSize(p.at("data"), dataKeys(p.at("data"), config.Data)+dataKeys(p.at("binaryData"), config.BinaryData))
	for key := range config.BinaryData {
		_, twice := config.Data[key]
		p.at("data").key(key).invalidIf(twice, key, "duplicate of key present in binaryData")
	}
	if old != nil && ptr.Deref(old.Immutable, false) {
		p.at("immutable").forbiddenIf(!ptr.Deref(config.Immutable, false), frozen)
		p.at("data").forbiddenIf(!same(config.Data, old.Data), frozen)
		p.at("binaryData").forbiddenIf(!same(config.BinaryData, old.BinaryData), frozen)
	}
	return errs
}

// dataKeys checks the keys of a map, and returns the size of its values.
func dataKeys[V string | []byte](p place, data map[string]V) (size int) {
	for _, key := range slices.Sorted(maps.Keys(data)) {
		p.key(key).is(key, forms.IsConfigMapKey)
		size += len(data[key])
	}
	return size
}

func dataSize(p place, size int) {
	if size > corev1.MaxSecretSize {
		p.add(field.TooLong(p.path, "", corev1.MaxSecretSize))
	}
}

// Secret checks a Secret. No message holds any of its values.
func Secret(secret, old *corev1.Secret) (errs field.ErrorList) {
	p := root(&errs)
	dataSize(p.at("data"), dataKeys(p.at("data"), secret.Data))
	secretShape(p, secret)
	if old == nil {
		return errs
	}
	p.at("type").immutable(secret.Type, old.Type)
	if ptr.Deref(old.Immutable, false) {
		p.at("immutable").forbiddenIf(!ptr.Deref(secret.Immutable, false), frozen)
		p.at("data").forbiddenIf(!same(secret.Data, old.Data), frozen)
	}
	return errs
}

// secretShape checks that a Secret has what its type promises.
func secretShape(p place, secret *corev1.Secret) {
	has := func(key string) bool {
		_, ok := secret.Data[key]
		return ok
	}
	require := func(key string) { p.at("data").key(key).requiredIf(!has(key), "") }
	requireJSON := func(key string) {
		require(key)
		p.at("data").key(key).invalidIf(has(key) && json.Unmarshal(secret.Data[key], new(map[string]any)) != nil,
			"<secret contents redacted>", "must be a JSON object")
	}
	switch secret.Type {
	case corev1.SecretTypeServiceAccountToken:
		p.at("metadata", "annotations").key(corev1.ServiceAccountNameKey).present(secret.Annotations[corev1.ServiceAccountNameKey])
	case corev1.SecretTypeDockercfg:
		requireJSON(corev1.DockerConfigKey)
	case corev1.SecretTypeDockerConfigJson:
		requireJSON(corev1.DockerConfigJsonKey)
	case corev1.SecretTypeBasicAuth:
		if !has(corev1.BasicAuthUsernameKey) {
			require(corev1.BasicAuthPasswordKey)
		}
	case corev1.SecretTypeSSHAuth:
		require(corev1.SSHAuthPrivateKey)
	case corev1.SecretTypeTLS:
		require(corev1.TLSCertKey)
		require(corev1.TLSPrivateKeyKey)
	}
}
