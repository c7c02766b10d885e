package diagnosis

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var (
	missingSource   = regexp.MustCompile(`(?i)\b(configmap|secret) "([^"]+)" not found`)
	missingVariable = regexp.MustCompile(`(?i)couldn't find key (\S+) in (configmap|secret) [^/]+/(\S+)`)
	missingFile     = regexp.MustCompile(`(?i)\b(configmap|secret) "([^"]+)" has no key "([^"]+)"`)
)

// misconfigured reads why a node cannot make a pod's container or volume.
func (e *exam) misconfigured(pod *corev1.Pod, message string) Finding {
	var kind, name, key string
	if match := missingSource.FindStringSubmatch(message); match != nil {
		kind, name = match[1], match[2]
	} else if match := missingVariable.FindStringSubmatch(message); match != nil {
		kind, name, key = match[2], match[3], match[1]
	} else if match := missingFile.FindStringSubmatch(message); match != nil {
		kind, name, key = match[1], match[2], match[3]
	} else {
		return Finding{Reason: "CannotStart", Problem: "cannot start", Cause: message, Fix: e.edit(e.workload(pod))}
	}
	title, create, field := "ConfigMap", []string{"create", "configmap", name}, "data"
	if kind = strings.ToLower(kind); kind == "secret" {
		title, create, field = "Secret", []string{"create", "secret", "generic", name}, "stringData"
	}
	f := Finding{Reason: "Missing" + title, Problem: "cannot start"}
	if key != "" {
		f.Cause = fmt.Sprintf("%s %s has no key %s", title, name, key)
		f.Fix = e.kubectl(pod.Namespace, "patch", kind+"/"+name, "-p", encode(nest("VALUE", field, key)))
		return f
	}
	keys := keysUsed(pod, title, name)
	if keys == nil {
		keys = []string{"KEY"}
	}
	for _, key := range keys {
		create = append(create, "--from-literal="+key+"=VALUE")
	}
	f.Cause, f.Fix = fmt.Sprintf("%s %s does not exist", title, name), e.kubectl(pod.Namespace, create...)
	return f
}

// keysUsed lists the keys of a ConfigMap or Secret that the pod names.
func keysUsed(pod *corev1.Pod, kind, name string) (keys []string) {
	use := func(usedKind, usedName string, items ...corev1.KeyToPath) {
		for _, item := range items {
			if usedKind == kind && usedName == name {
				keys = append(keys, item.Key)
			}
		}
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, variable := range c.Env {
			if from := variable.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				use("ConfigMap", from.ConfigMapKeyRef.Name, corev1.KeyToPath{Key: from.ConfigMapKeyRef.Key})
			} else if from != nil && from.SecretKeyRef != nil {
				use("Secret", from.SecretKeyRef.Name, corev1.KeyToPath{Key: from.SecretKeyRef.Key})
			}
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap != nil {
			use("ConfigMap", volume.ConfigMap.Name, volume.ConfigMap.Items...)
		} else if volume.Secret != nil {
			use("Secret", volume.Secret.SecretName, volume.Secret.Items...)
		}
		for _, source := range cmp.Or(volume.Projected, &corev1.ProjectedVolumeSource{}).Sources {
			if source.ConfigMap != nil {
				use("ConfigMap", source.ConfigMap.Name, source.ConfigMap.Items...)
			} else if source.Secret != nil {
				use("Secret", source.Secret.Name, source.Secret.Items...)
			}
		}
	}
	return distinct(keys)
}
