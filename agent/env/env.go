// Package env works out a container's environment variables. It does no I/O,
// and no error of its own shows a value.
package env

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/agent/downward"
)

// Sources holds what variables are drawn from.
type Sources struct {
	downward.Facts
	ConfigMaps map[string]*corev1.ConfigMap
	Secrets    map[string]*corev1.Secret
	// Links are the variables that describe Services. All others override them.
	Links Variables
}

// Variables maps names to values.
type Variables map[string]string

// List returns the variables as NAME=value, sorted by name.
func (v Variables) List() []string {
	list := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		list = append(list, name+"="+v[name])
	}
	return list
}

// Resolve returns the container's variables. Later entries override earlier
// ones and may refer to them, and env overrides envFrom.
func Resolve(container *corev1.Container, from Sources) (Variables, error) {
	e := environment{Variables: Variables{}}
	maps.Copy(e.Variables, from.Links)
	for _, bulk := range container.EnvFrom {
		data, err := from.bulk(bulk)
		if err != nil {
			return nil, err
		}
		for _, key := range slices.Sorted(maps.Keys(data)) {
			if err := e.set(bulk.Prefix+key, data[key]); err != nil {
				return nil, err
			}
		}
	}
	for _, variable := range container.Env {
		value, found, err := "", true, error(nil)
		if variable.ValueFrom != nil {
			value, found, err = from.single(variable.ValueFrom, container)
		} else if value, err = e.expand(variable.Value); err != nil {
			err = fmt.Errorf("the variable %s: %w", variable.Name, err)
		}
		if err == nil && found {
			err = e.set(variable.Name, value)
		}
		if err != nil {
			return nil, err
		}
	}
	return e.Variables, nil
}

// environment takes only what a process can be given.
type environment struct {
	Variables
	size int
}

func (e *environment) set(name, value string) error {
	size := len(name) + len("=") + len(value)
	switch e.size += size; {
	case size >= maxString:
		return fmt.Errorf("the variable %s: %w", name, errTooLong)
	case e.size > maxTotal:
		return fmt.Errorf("the variables up to %s: %w", name, errTooMany)
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s holds a NUL byte, which no variable can; mount it as a file", name)
	}
	e.Variables[name] = value
	return nil
}

func (s Sources) bulk(source corev1.EnvFromSource) (map[string]string, error) {
	switch {
	case source.ConfigMapRef != nil:
		return s.configMap(source.ConfigMapRef.Name, source.ConfigMapRef.Optional)
	case source.SecretRef != nil:
		return s.secret(source.SecretRef.Name, source.SecretRef.Optional)
	}
	return nil, nil
}

func (s Sources) single(source *corev1.EnvVarSource, container *corev1.Container) (value string, found bool, err error) {
	switch {
	case source.FieldRef != nil:
		value, err = s.Field(source.FieldRef.FieldPath)
		return value, true, err
	case source.ResourceFieldRef != nil:
		value, err = s.Resource(source.ResourceFieldRef, container)
		return value, true, err
	case source.ConfigMapKeyRef != nil:
		ref := source.ConfigMapKeyRef
		return s.key(s.configMap, "ConfigMap", ref.Name, ref.Key, ref.Optional)
	case source.SecretKeyRef != nil:
		ref := source.SecretKeyRef
		return s.key(s.secret, "Secret", ref.Name, ref.Key, ref.Optional)
	}
	return "", false, fmt.Errorf("valueFrom needs one of fieldRef, resourceFieldRef, configMapKeyRef and secretKeyRef")
}

func (s Sources) key(read func(string, *bool) (map[string]string, error), kind, name, key string, optional *bool) (string, bool, error) {
	data, err := read(name, optional)
	if err != nil {
		return "", false, err
	}
	value, found := data[key]
	if !found && !ptr.Deref(optional, false) {
		return "", false, fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, s.Pod.Namespace, name)
	}
	return value, found, nil
}

func (s Sources) configMap(name string, optional *bool) (map[string]string, error) {
	if configMap := s.ConfigMaps[name]; configMap != nil {
		return configMap.Data, nil
	}
	return nil, missing("configmap", name, optional)
}

func (s Sources) secret(name string, optional *bool) (map[string]string, error) {
	secret := s.Secrets[name]
	if secret == nil {
		return nil, missing("secret", name, optional)
	}
	data := make(map[string]string, len(secret.Data))
	for key, value := range secret.Data {
		data[key] = string(value)
	}
	return data, nil
}

func missing(kind, name string, optional *bool) error {
	if ptr.Deref(optional, false) {
		return nil
	}
	return fmt.Errorf("%s %q not found", kind, name)
}
