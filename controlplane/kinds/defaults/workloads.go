package defaults

import (
	"maps"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const revisionHistory = 10

// ReplicationController takes its selector and labels from its template.
func ReplicationController(rc *corev1.ReplicationController) {
	pointer(&rc.Spec.Replicas, 1)
	if template := rc.Spec.Template; template != nil {
		podSpec(&template.Spec)
		labels(&rc.Spec.Selector, template.Labels)
		labels(&rc.Labels, template.Labels)
	}
}

func labels(field *map[string]string, fallback map[string]string) {
	if len(*field) == 0 {
		*field = maps.Clone(fallback)
	}
}

// ReplicaSet defaults to one replica.
func ReplicaSet(rs *appsv1.ReplicaSet) {
	pointer(&rs.Spec.Replicas, 1)
	podSpec(&rs.Spec.Template.Spec)
}

// Deployment defaults to rolling a quarter of the replicas at a time.
func Deployment(deployment *appsv1.Deployment) {
	spec := &deployment.Spec
	podSpec(&spec.Template.Spec)
	pointer(&spec.Replicas, 1)
	pointer(&spec.RevisionHistoryLimit, revisionHistory)
	pointer(&spec.ProgressDeadlineSeconds, 600)
	value(&spec.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if spec.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		rolling := pointer(&spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		pointer(&rolling.MaxUnavailable, intstr.FromString("25%"))
		pointer(&rolling.MaxSurge, intstr.FromString("25%"))
	}
}

// StatefulSet defaults to ordered rolling updates, and to keeping its claims.
func StatefulSet(set *appsv1.StatefulSet) {
	spec := &set.Spec
	podSpec(&spec.Template.Spec)
	pointer(&spec.Replicas, 1)
	pointer(&spec.RevisionHistoryLimit, revisionHistory)
	value(&spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		pointer(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		pointer(&strategy.RollingUpdate.Partition, 0)
	}
	retention := pointer(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	value(&retention.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	value(&retention.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.APIVersion, claim.Kind = "v1", "PersistentVolumeClaim"
		PersistentVolumeClaim(claim)
	}
}

// DaemonSet defaults to rolling one node at a time.
func DaemonSet(set *appsv1.DaemonSet) {
	spec := &set.Spec
	podSpec(&spec.Template.Spec)
	pointer(&spec.RevisionHistoryLimit, revisionHistory)
	value(&spec.UpdateStrategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if spec.UpdateStrategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		rolling := pointer(&spec.UpdateStrategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		pointer(&rolling.MaxUnavailable, intstr.FromInt32(1))
		pointer(&rolling.MaxSurge, intstr.FromInt32(0))
	}
}
