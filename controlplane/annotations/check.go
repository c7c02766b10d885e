package annotations

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// values lists what each setting but the canary may be set to.
var values = map[string][]string{
	FailoverKey:        {fence, fenceNewVolume},
	RollbackKey:        {"auto", "off"},
	RestartOnChangeKey: {"true", "false"},
	PinImagesKey:       {"true", "false"},
	CanaryKey:          nil,
}

// IsSetting reports whether an annotation's key is in the users' part of our namespace.
func IsSetting(key string) bool { return strings.HasPrefix(key, SettingPrefix) }

// TemplateOf returns the template of a workload that has revisions, and else nil.
func TemplateOf(object metav1.Object) *corev1.PodTemplateSpec {
	switch workload := object.(type) {
	case *appsv1.Deployment:
		return &workload.Spec.Template
	case *appsv1.StatefulSet:
		return &workload.Spec.Template
	case *appsv1.DaemonSet:
		return &workload.Spec.Template
	}
	return nil
}

// Check refuses the settings that are unknown, malformed or where they would do nothing.
func Check(object metav1.Object, creating bool) (errs field.ErrorList) {
	metadata, spec := field.NewPath("metadata"), field.NewPath("spec")
	check := func(path *field.Path, annotations map[string]string, workload metav1.Object) {
		for _, key := range slices.Sorted(maps.Keys(annotations)) {
			if !IsSetting(key) {
				continue
			}
			if fault := fault(key, annotations[key], workload); fault != "" {
				errs = append(errs, field.Invalid(path.Child("annotations").Key(key), annotations[key], fault))
			}
		}
	}
	template := TemplateOf(object)
	switch typed := object.(type) {
	case *appsv1.ControllerRevision:
		return nil // it carries its workload's
	case *corev1.Node, *corev1.PersistentVolume:
		return nil // theirs are the agents' marks
	case *appsv1.ReplicaSet:
		if !creating || metav1.GetControllerOfNoCopy(object) != nil {
			return nil // it carries its Deployment's, also once orphaned
		}
		template = &typed.Spec.Template
	case *appsv1.StatefulSet:
		for i, claim := range typed.Spec.VolumeClaimTemplates {
			check(spec.Child("volumeClaimTemplates").Index(i).Child("metadata"), claim.Annotations, nil)
		}
	case *corev1.ReplicationController:
		template = typed.Spec.Template
	case *batchv1.Job:
		template = &typed.Spec.Template
	case *batchv1.CronJob:
		check(spec.Child("jobTemplate", "metadata"), typed.Spec.JobTemplate.Annotations, nil)
		spec, template = spec.Child("jobTemplate", "spec"), &typed.Spec.JobTemplate.Spec.Template
	}
	check(metadata, object.GetAnnotations(), object)
	if template != nil {
		check(spec.Child("template", "metadata"), template.Annotations, nil)
	}
	return errs
}

// fault says what is wrong with a setting on an object, which is nil for a template.
func fault(key, value string, object metav1.Object) string {
	allowed, known := values[key]
	switch {
	case !known:
		return "unknown annotation; Coracle's are " + strings.Join(slices.Sorted(maps.Keys(values)), ", ")
	case TemplateOf(object) == nil:
		return "it belongs in metadata.annotations of a Deployment, StatefulSet or DaemonSet, not in a template or on another kind"
	case key == CanaryKey:
		return canaryFault(value, object)
	case !slices.Contains(allowed, value):
		return "must be " + strconv.Quote(allowed[0]) + " or " + strconv.Quote(allowed[1])
	case key == FailoverKey:
		return failoverFault(object)
	case RollsBack(object) && key == RollbackKey && updatesOnDelete(object):
		return "there is no rollout to undo with the OnDelete strategy; use RollingUpdate"
	}
	return ""
}

func recreates(object metav1.Object) bool {
	d, isDeployment := object.(*appsv1.Deployment)
	return isDeployment && d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

func updatesOnDelete(object metav1.Object) bool {
	switch set := object.(type) {
	case *appsv1.StatefulSet:
		return set.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	case *appsv1.DaemonSet:
		return set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	}
	return false
}

func canaryFault(value string, object metav1.Object) string {
	steps, err := parseSteps(value)
	_, isDeployment := object.(*appsv1.Deployment)
	_, isDaemonSet := object.(*appsv1.DaemonSet)
	switch {
	case err != nil:
		return err.Error() + `; write rising shares, waits and pauses, like "25%,pause,50%,30s"`
	case isDaemonSet || recreates(object) || updatesOnDelete(object):
		return "a canary needs a Deployment or StatefulSet with the RollingUpdate strategy"
	case !isDeployment && slices.Contains(steps, Step{Pause: true}):
		return `a StatefulSet cannot pause; use a wait, like "25%,10m", or its partition`
	}
	return ""
}

func failoverFault(object metav1.Object) string {
	if _, isStatefulSet := object.(*appsv1.StatefulSet); !isStatefulSet && !recreates(object) {
		return "it is for a StatefulSet or a Deployment with the Recreate strategy; a rolling Deployment's pods are replaced without it"
	}
	if way := EscapesFence(&TemplateOf(object).Spec); way != "" {
		return "the fence cannot hold a pod with " + way + "; remove that, or the annotation"
	}
	return ""
}

// EscapesFence names what would let a pod get round a gate in its own network
// namespace, or returns "". It cannot see an NFS volume behind a claim.
func EscapesFence(spec *corev1.PodSpec) string {
	if spec.HostNetwork {
		return "hostNetwork"
	}
	for _, volume := range spec.Volumes {
		if volume.NFS != nil {
			return fmt.Sprintf("an NFS volume (%s)", volume.Name)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		security := container.SecurityContext
		if security != nil && security.Privileged != nil && *security.Privileged {
			return fmt.Sprintf("a privileged container (%s)", container.Name)
		}
		if security == nil || security.Capabilities == nil {
			continue
		}
		if i := slices.IndexFunc(security.Capabilities.Add, opensGate); i >= 0 {
			return fmt.Sprintf("%s (container %s)", security.Capabilities.Add[i], container.Name)
		}
	}
	return ""
}

func opensGate(capability corev1.Capability) bool {
	name := strings.TrimPrefix(strings.ToUpper(string(capability)), "CAP_")
	return name == "NET_ADMIN" || name == "SYS_ADMIN" || name == "SYS_MODULE" || name == "ALL"
}
