package volumes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func configMapProjection(source *corev1.ConfigMapVolumeSource) *corev1.ProjectedVolumeSource {
	return projectionOf(source.DefaultMode, corev1.VolumeProjection{ConfigMap: &corev1.ConfigMapProjection{
		LocalObjectReference: source.LocalObjectReference, Items: source.Items, Optional: source.Optional,
	}})
}

func secretProjection(source *corev1.SecretVolumeSource) *corev1.ProjectedVolumeSource {
	return projectionOf(source.DefaultMode, corev1.VolumeProjection{Secret: &corev1.SecretProjection{
		LocalObjectReference: corev1.LocalObjectReference{Name: source.SecretName}, Items: source.Items, Optional: source.Optional,
	}})
}

func downwardProjection(source *corev1.DownwardAPIVolumeSource) *corev1.ProjectedVolumeSource {
	return projectionOf(source.DefaultMode, corev1.VolumeProjection{DownwardAPI: &corev1.DownwardAPIProjection{Items: source.Items}})
}

func projectionOf(mode *int32, source corev1.VolumeProjection) *corev1.ProjectedVolumeSource {
	return &corev1.ProjectedVolumeSource{DefaultMode: mode, Sources: []corev1.VolumeProjection{source}}
}

// project writes a projected volume. If that fails and earlier content is
// there, it returns both the folder and the error.
func (s *Set) project(ctx context.Context, dir string, source *corev1.ProjectedVolumeSource, in Inputs) (folder, error) {
	files, err := render(source, in, &s.projected, func(source *corev1.ServiceAccountTokenProjection) (string, error) {
		return s.token(ctx, source, in)
	})
	if err == nil {
		err = publish(dir, files)
	}
	if err != nil && !published(dir) {
		return folder{}, err
	}
	return folder{path: dir, readOnly: true, live: true}, err
}

// rendering gathers the files of a projected volume.
type rendering struct {
	Inputs
	defaultMode int32
	files       content
	size        *int
}

// Projected files take the node's memory and count against no container, so a pod has a limit.
const (
	maxProjected = 64 << 20
	fileOverhead = 4 << 10
)

func (r rendering) checkSize() error {
	if *r.size > maxProjected {
		return errors.New("the pod's ConfigMap, Secret and downward API files exceed 64 MiB; mount fewer")
	}
	return nil
}

func render(volume *corev1.ProjectedVolumeSource, in Inputs, size *int, token func(*corev1.ServiceAccountTokenProjection) (string, error)) (content, error) {
	r := rendering{
		Inputs:      in,
		size:        size,
		defaultMode: ptr.Deref(volume.DefaultMode, corev1.ProjectedVolumeSourceDefaultMode),
		files:       content{files: map[string]file{}},
	}
	if security := in.Pod.Spec.SecurityContext; security != nil {
		r.files.group = security.FSGroup
	}
	for _, source := range volume.Sources {
		var err error
		switch {
		case source.ConfigMap != nil:
			err = r.addConfigMap(source.ConfigMap)
		case source.Secret != nil:
			err = r.addSecret(source.Secret)
		case source.DownwardAPI != nil:
			err = r.addDownward(source.DownwardAPI.Items)
		case source.ServiceAccountToken != nil:
			var text string
			text, err = token(source.ServiceAccountToken)
			r.addToken(source.ServiceAccountToken.Path, text)
		case source != corev1.VolumeProjection{}:
			err = errors.New("this type of projection is not supported; use configMap, downwardAPI, secret or serviceAccountToken")
		}
		if err = cmp.Or(err, r.checkSize()); err != nil {
			return content{}, err
		}
	}
	return r.files, nil
}

func (r rendering) add(path string, data []byte, mode *int32, owner int64) {
	permissions := fs.FileMode(ptr.Deref(mode, r.defaultMode)).Perm()
	if r.files.group != nil {
		permissions |= 0o440
	}
	*r.size += len(data) + fileOverhead
	r.files.files[filepath.Clean(path)] = file{data: data, mode: permissions, owner: owner}
}

func (r rendering) addConfigMap(source *corev1.ConfigMapProjection) error {
	data := map[string][]byte{}
	configMap := r.ConfigMaps[source.Name]
	if configMap != nil {
		maps.Copy(data, configMap.BinaryData)
		for key, text := range configMap.Data {
			data[key] = []byte(text)
		}
	}
	return r.addKeys("configmap", source.Name, configMap != nil, data, source.Items, source.Optional)
}

func (r rendering) addSecret(source *corev1.SecretProjection) error {
	secret := r.Secrets[source.Name]
	return r.addKeys("secret", source.Name, secret != nil, ptr.Deref(secret, corev1.Secret{}).Data, source.Items, source.Optional)
}

func (r rendering) addKeys(kind, name string, exists bool, data map[string][]byte, items []corev1.KeyToPath, optional *bool) error {
	required := !ptr.Deref(optional, false)
	if !exists && required {
		return fmt.Errorf("%s %q not found", kind, name)
	}
	if len(items) == 0 {
		for key, value := range data {
			r.add(key, value, nil, 0)
		}
	}
	for _, item := range items {
		if value, ok := data[item.Key]; ok {
			r.add(item.Path, value, item.Mode, 0)
		} else if required {
			return fmt.Errorf("%s %q has no key %q", kind, name, item.Key)
		}
	}
	return nil
}

func (r rendering) addDownward(items []corev1.DownwardAPIVolumeFile) (err error) {
	for _, item := range items {
		var text string
		if item.FieldRef != nil {
			text, err = r.facts().Field(item.FieldRef.FieldPath)
		} else if item.ResourceFieldRef != nil {
			text, err = r.facts().Resource(item.ResourceFieldRef, nil)
		}
		if err = cmp.Or(err, r.checkSize()); err != nil {
			return err
		}
		r.add(item.Path, []byte(text), item.Mode, 0)
	}
	return nil
}

// addToken keeps the token from other users wherever it is known who will read it.
func (r rendering) addToken(path, text string) {
	var mode *int32
	user := soleUser(r.Pod)
	if user != nil || r.files.group != nil {
		mode = ptr.To[int32](0o600)
	}
	r.add(path, []byte(text), mode, ptr.Deref(user, 0))
}

// soleUser returns the user that the manifest gives to all of the pod's containers, if there is one.
func soleUser(pod *corev1.Pod) (sole *int64) {
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		user := ptr.Deref(container.SecurityContext, corev1.SecurityContext{}).RunAsUser
		if user == nil && pod.Spec.SecurityContext != nil {
			user = pod.Spec.SecurityContext.RunAsUser
		}
		if user == nil || sole != nil && *sole != *user {
			return nil
		}
		sole = user
	}
	return sole
}
