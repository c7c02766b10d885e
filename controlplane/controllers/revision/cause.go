package revision

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"coracle/controlplane/annotations"
)

const (
	restartedAt  = "kubectl.kubernetes.io/restartedAt"
	longestCause = 300
)

// Begin sets a revision's annotations for its rollout, from the previous template,
// if any. Former is the number that it had before an undo, or zero.
func Begin(revision map[string]string, notes *annotations.Notes, previous, template *corev1.PodTemplateSpec, former int64) {
	notes.Progress = annotations.Progress{}
	if revision[annotations.ChangeCauseKey] != "" && !notes.MadeUpCause {
		return
	}
	cause := describe(previous, template)
	if former > 0 {
		cause = fmt.Sprintf("back to revision %d: %s", former, cause)
	}
	if len(cause) > longestCause {
		cause = strings.ToValidUTF8(cause[:longestCause], "") + "..."
	}
	revision[annotations.ChangeCauseKey], notes.MadeUpCause = cause, true
}

// describe says what differs between two templates. Apart from images it gives
// names and never values, which may be secret.
func describe(from, to *corev1.PodTemplateSpec) string {
	if from == nil {
		var images []string
		for _, container := range to.Spec.Containers {
			images = append(images, container.Image)
		}
		return "created with " + strings.Join(images, ", ")
	}
	changes := describeContainers(slices.Concat(from.Spec.InitContainers, from.Spec.Containers), slices.Concat(to.Spec.InitContainers, to.Spec.Containers))
	if at := to.Annotations[restartedAt]; at != from.Annotations[restartedAt] && at != "" {
		changes = append(changes, "restarted")
	}
	if stamp := to.Annotations[annotations.ConfigChangeKey]; stamp > from.Annotations[annotations.ConfigChangeKey] {
		_, what, _ := strings.Cut(stamp, " ")
		changes = append(changes, what+" changed")
	}
	changes = listed(changes, "label ", differing(from.Labels, to.Labels, "pod-template-hash"))
	changes = listed(changes, "annotation ", differing(from.Annotations, to.Annotations, restartedAt, annotations.ConfigChangeKey))
	changes = listed(changes, "", differing(fields(from.Spec), fields(to.Spec), "containers", "initContainers"))
	if len(changes) == 0 {
		return "template changed"
	}
	return strings.Join(changes, "; ")
}

func describeContainers(from, to []corev1.Container) (changes []string) {
	before := byName(from, func(c corev1.Container) string { return c.Name })
	for _, is := range to {
		was, existed := before[is.Name]
		delete(before, is.Name)
		if !existed {
			changes = append(changes, "added container "+is.Name)
			continue
		}
		if was.Image != is.Image {
			changes = append(changes, describeImage(was.Image, is.Image))
		}
		name := func(v corev1.EnvVar) string { return v.Name }
		changes = listed(changes, "env ", differing(byName(was.Env, name), byName(is.Env, name)))
		changes = listed(changes, is.Name+": ", differing(fields(was), fields(is), "image", "env"))
	}
	return listed(changes, "removed container ", slices.Sorted(maps.Keys(before)))
}

func describeImage(from, to string) string {
	split := func(image string) (repository, tag string) {
		if i := strings.LastIndexAny(image, ":/"); i >= 0 && image[i] == ':' && !strings.Contains(image, "@") {
			return image[:i], image[i+1:]
		}
		return image, "latest"
	}
	was, fromTag := split(from)
	if is, toTag := split(to); is == was {
		return fmt.Sprintf("image %s: %s -> %s", is, fromTag, toTag)
	}
	return fmt.Sprintf("image %s -> %s", from, to)
}

func listed(changes []string, what string, names []string) []string {
	if len(names) == 0 {
		return changes
	}
	return append(changes, what+strings.Join(names, ", "))
}

func byName[T any](items []T, name func(T) string) map[string]T {
	named := make(map[string]T, len(items))
	for _, item := range items {
		named[name(item)] = item
	}
	return named
}

// fields returns a struct's fields by their names in a manifest.
func fields(value any) map[string]any {
	named := map[string]any{}
	decoder := json.NewDecoder(bytes.NewReader(encode(value)))
	decoder.UseNumber()
	_ = decoder.Decode(&named) // it was encoded just now
	return named
}

// differing returns the sorted keys whose values differ, but for the exceptions.
func differing[V any](from, to map[string]V, except ...string) []string {
	keys := sets.KeySet(from).Union(sets.KeySet(to)).Delete(except...)
	return slices.DeleteFunc(sets.List(keys), func(key string) bool {
		was, had := from[key]
		is, has := to[key]
		return had == has && equality.Semantic.DeepEqual(was, is)
	})
}
