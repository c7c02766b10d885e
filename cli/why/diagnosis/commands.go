package diagnosis

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
)

// tree is a part of a JSON document.
type tree = map[string]any

var plainWord = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

// shell joins words so that a POSIX shell splits them again.
func shell(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func encode(document any) string {
	encoded, _ := json.Marshal(document) // maps of strings and numbers cannot fail
	return string(encoded)
}

func nest(value any, path ...string) any {
	for _, key := range slices.Backward(path) {
		value = tree{key: value}
	}
	return value
}

// ref is how kubectl names the object.
func ref(object Object) string {
	kind := object.GetObjectKind().GroupVersionKind()
	if !scheme.Scheme.IsGroupRegistered(kind.Group) {
		kind.Kind += "." + kind.Group
	}
	return strings.ToLower(kind.Kind) + "/" + object.GetName()
}

func (e *exam) kubectl(namespace string, words ...string) string {
	command := append([]string{"kubectl"}, e.Flags...)
	if namespace != "" {
		command = append(command, "-n", namespace)
	}
	return shell(append(command, words...)...)
}

// do is a command such as "rollout undo" on one object.
func (e *exam) do(verb string, object Object, words ...string) string {
	return e.kubectl(object.GetNamespace(), slices.Concat(strings.Fields(verb), []string{ref(object)}, words)...)
}

func (e *exam) merge(object Object, value any, path ...string) string {
	return e.do("patch", object, "--type=merge", "-p", encode(nest(value, path...)))
}

// reapply is the fix that only the manifest's author can spell out, for an object that cannot be changed.
func (e *exam) reapply(object Object) string {
	return e.do("delete", object) + " && " + e.kubectl(object.GetNamespace(), "apply", "-f", "CORRECTED.yaml")
}

func (e *exam) edit(workload Object) string {
	switch workload.(type) {
	case *corev1.Pod, *batchv1.Job:
		return e.reapply(workload)
	}
	return e.do("edit", workload)
}

// change alters a workload's pods. A bare pod is made again, and so are those of a set that does not roll.
func (e *exam) change(workload Object, verb string, words ...string) string {
	switch namespace := workload.GetNamespace(); kindOf(workload) {
	case "Job":
		return e.reapply(workload)
	case "Pod":
		local := slices.Concat(strings.Fields(verb), []string{"--local", "-f", "-", "-o", "json"}, words)
		return e.do("get", workload, "-o", "json") + " | " + e.kubectl("", local...) + " | " + e.kubectl(namespace, "replace", "--force", "-f", "-")
	case "ReplicaSet", "ReplicationController":
		deletion := []string{"delete", "pod"}
		for _, pod := range e.podsOf(workload) {
			deletion = append(deletion, pod.Name)
		}
		if len(deletion) > 2 {
			return e.do(verb, workload, words...) + " && " + e.kubectl(namespace, deletion...)
		}
	}
	return e.do(verb, workload, words...)
}

// changeSpec merges a part of a pod's spec into a workload.
func (e *exam) changeSpec(workload Object, spec tree) string {
	path := []string{"spec", "template", "spec"}
	switch workload.(type) {
	case *corev1.Pod:
		path = []string{"spec"}
	case *batchv1.CronJob:
		path = append([]string{"spec", "jobTemplate"}, path...)
	}
	return e.change(workload, "patch", "-p", encode(nest(spec, path...)))
}
