package validation

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// A workload is what the kinds that keep pods running have in common.
type workload struct {
	kind              string
	selector          *metav1.LabelSelector
	template          *corev1.PodTemplateSpec
	replicas, history *int32
	minReadySeconds   int32
}

func (w workload) check(p place) {
	limited(p.at("replicas"), w.replicas, MaxReplicas)
	atLeast(p.at("revisionHistoryLimit"), w.history, 0)
	atLeast(p.at("minReadySeconds"), &w.minReadySeconds, 0)
	if s := w.selector; s != nil && len(s.MatchLabels)+len(s.MatchExpressions) == 0 {
		p.at("selector").invalid(s, "empty selector is invalid for "+strings.ToLower(w.kind))
	}
	selectsTemplate(p, w.selector, w.template)
	podTemplate(p.at("template"), w.template)
	spec := p.at("template", "spec")
	oneOf(spec.at("restartPolicy"), w.template.Spec.RestartPolicy, corev1.RestartPolicyAlways)
	spec.at("activeDeadlineSeconds").forbiddenIf(w.template.Spec.ActiveDeadlineSeconds != nil, "activeDeadlineSeconds in "+w.kind+" is not Supported")
}

func selectsTemplate(p place, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	p.at("selector").requiredIf(selector == nil, "")
	p.at("selector").selector(selector)
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && !parsed.Matches(labels.Set(template.Labels)) {
		p.at("template", "metadata", "labels").invalid(template.Labels, "`selector` does not match template `labels`")
	}
}

// ReplicationController checks a ReplicationController.
func ReplicationController(rc, _ *corev1.ReplicationController) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &rc.Spec
	if p.at("template").requiredIf(spec.Template == nil, ""); spec.Template != nil {
		workload{"ReplicationController", &metav1.LabelSelector{MatchLabels: spec.Selector}, spec.Template, spec.Replicas, nil, spec.MinReadySeconds}.check(p)
	}
	return errs
}

// ReplicaSet checks a ReplicaSet.
func ReplicaSet(rs, old *appsv1.ReplicaSet) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &rs.Spec
	workload{"ReplicaSet", spec.Selector, &spec.Template, spec.Replicas, nil, spec.MinReadySeconds}.check(p)
	if old != nil {
		p.at("selector").immutable(spec.Selector, old.Spec.Selector)
	}
	return errs
}

// Deployment checks a Deployment.
func Deployment(deployment, old *appsv1.Deployment) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &deployment.Spec
	workload{"Deployment", spec.Selector, &spec.Template, spec.Replicas, spec.RevisionHistoryLimit, spec.MinReadySeconds}.check(p)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil {
		p.at("progressDeadlineSeconds").invalidIf(*deadline <= spec.MinReadySeconds, *deadline, "must be greater than minReadySeconds")
	}
	oneOf(p.at("strategy", "type"), spec.Strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	ifSet(p.at("strategy", "rollingUpdate"), spec.Strategy.RollingUpdate, func(p place, rolling *appsv1.RollingUpdateDeployment) {
		if spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType {
			p.forbidden("may not be specified when strategy `type` is 'Recreate'")
			return
		}
		surge := amount(p.at("maxSurge"), rolling.MaxSurge)
		withinLimit(p.at("maxSurge"), &surge, MaxReplicas)
		p.at("maxUnavailable").invalidIf(share(p.at("maxUnavailable"), rolling.MaxUnavailable) == 0 && surge == 0,
			rolling.MaxUnavailable, "may not be 0 when `maxSurge` is 0")
	})
	if old != nil {
		p.at("selector").immutable(spec.Selector, old.Spec.Selector)
	}
	return errs
}

// amount checks a count or a percentage, and returns its number: -1 if it is malformed.
func amount(p place, value *intstr.IntOrString) int64 {
	if value == nil {
		return 0
	}
	if value.Type == intstr.Int {
		atLeast(p, &value.IntVal, 0)
		return int64(value.IntVal)
	}
	if reasons := forms.IsValidPercent(value.StrVal); len(reasons) > 0 {
		p.fails(value.StrVal, reasons)
		return -1
	}
	number, _ := strconv.ParseInt(strings.TrimSuffix(value.StrVal, "%"), 10, 64) // out of range gives the largest number
	return number
}

// share is an amount of no more than the whole.
func share(p place, value *intstr.IntOrString) int64 {
	number := amount(p, value)
	p.invalidIf(number > 100 && value.Type == intstr.String, value, "must not be greater than 100%")
	return number
}

// DaemonSet checks a DaemonSet.
func DaemonSet(set, old *appsv1.DaemonSet) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &set.Spec
	workload{"DaemonSet", spec.Selector, &spec.Template, nil, spec.RevisionHistoryLimit, spec.MinReadySeconds}.check(p)
	strategy := spec.UpdateStrategy
	oneOf(p.at("updateStrategy", "type"), strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if rolling := strategy.RollingUpdate; rolling != nil && strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		p := p.at("updateStrategy", "rollingUpdate")
		unavailable, surge := share(p.at("maxUnavailable"), rolling.MaxUnavailable), share(p.at("maxSurge"), rolling.MaxSurge)
		p.at("maxSurge").invalidIf(unavailable > 0 && surge > 0, rolling.MaxSurge, "may not be set when maxUnavailable is non-zero")
		p.at("maxUnavailable").requiredIf(unavailable == 0 && surge == 0, "cannot be 0 when maxSurge is 0")
	}
	if old != nil {
		p.at("selector").immutable(spec.Selector, old.Spec.Selector)
	}
	return errs
}

// StatefulSet checks a StatefulSet.
func StatefulSet(set, old *appsv1.StatefulSet) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &set.Spec
	workload{"StatefulSet", spec.Selector, withClaimVolumes(spec), spec.Replicas, spec.RevisionHistoryLimit, spec.MinReadySeconds}.check(p)
	p.at("serviceName").mayBe(spec.ServiceName, dnsLabel)
	oneOf(p.at("podManagementPolicy"), spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement, appsv1.ParallelPodManagement)
	limited(p.at("ordinals", "start"), new(ptr.Deref(spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start), MaxOrdinal)
	strategy := spec.UpdateStrategy
	oneOf(p.at("updateStrategy", "type"), strategy.Type, appsv1.RollingUpdateStatefulSetStrategyType, appsv1.OnDeleteStatefulSetStrategyType)
	ifSet(p.at("updateStrategy", "rollingUpdate"), strategy.RollingUpdate, func(p place, rolling *appsv1.RollingUpdateStatefulSetStrategy) {
		p.invalidIf(strategy.Type == appsv1.OnDeleteStatefulSetStrategyType, rolling, "only allowed for updateStrategy 'RollingUpdate'")
		atLeast(p.at("partition"), rolling.Partition, 0)
		p.at("maxUnavailable").invalidIf(share(p.at("maxUnavailable"), rolling.MaxUnavailable) == 0 && rolling.MaxUnavailable != nil,
			rolling.MaxUnavailable, "cannot be 0")
	})
	if retention := spec.PersistentVolumeClaimRetentionPolicy; retention != nil {
		oneOf(p.at("persistentVolumeClaimRetentionPolicy", "whenDeleted"), retention.WhenDeleted, "Retain", "Delete")
		oneOf(p.at("persistentVolumeClaimRetentionPolicy", "whenScaled"), retention.WhenScaled, "Retain", "Delete")
	}
	each(p.at("volumeClaimTemplates"), spec.VolumeClaimTemplates, func(p place, claim *corev1.PersistentVolumeClaim) {
		p.at("metadata", "name").needs(claim.Name, dnsLabel)
		claimSpec(p.at("spec"), &claim.Spec)
	})
	if old != nil {
		was := &old.Spec
		p.forbiddenIf(!same(spec.Selector, was.Selector) || !same(spec.VolumeClaimTemplates, was.VolumeClaimTemplates) ||
			spec.ServiceName != was.ServiceName || spec.PodManagementPolicy != was.PodManagementPolicy,
			"updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', 'updateStrategy', "+
				"'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")
	}
	return errs
}

// withClaimVolumes returns the template with a volume for each claim, as the set's pods have.
func withClaimVolumes(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template := spec.Template
	template.Spec.Volumes = slices.Clip(template.Spec.Volumes)
	names := sets.Set[string]{}
	for _, volume := range template.Spec.Volumes {
		names.Insert(volume.Name)
	}
	for _, claim := range spec.VolumeClaimTemplates {
		if !names.Has(claim.Name) && len(dnsLabel(claim.Name)) == 0 {
			template.Spec.Volumes = append(template.Spec.Volumes,
				corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
		}
	}
	return &template
}

// ControllerRevision checks a revision.
func ControllerRevision(revision, old *appsv1.ControllerRevision) (errs field.ErrorList) {
	p := root(&errs)
	p.at("data").requiredIf(revision.Data.Raw == nil && revision.Data.Object == nil, "data is mandatory")
	atLeast(p.at("revision"), &revision.Revision, 0)
	if old != nil {
		p.at("data").forbiddenIf(!sameJSON(revision.Data.Raw, old.Data.Raw), "field is immutable")
	}
	return errs
}

// sameJSON overlooks the order of keys, which a patch does not keep.
func sameJSON(a, b []byte) bool {
	var x, y any
	return bytes.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && same(x, y)
}
