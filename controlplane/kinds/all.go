package kinds

import (
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/kinds/defaults"
	"coracle/controlplane/kinds/tables"
	"coracle/controlplane/kinds/validation"
)

// All returns every stored kind. Callers share the result and must not change it.
func All() []*Kind { return all() }

var all = sync.OnceValue(func() []*Kind {
	return slices.Concat(coreKinds(), appsKinds(), batchKinds(), rbacKinds(), extensionKinds(), networkPolicyKinds(), ingressKinds(), soleKinds(),
		admissionKinds(), addOnKinds())
})

func group(version schema.GroupVersion, declarations ...declarer) []*Kind {
	kinds := make([]*Kind, len(declarations))
	for i, d := range declarations {
		kinds[i] = d.kind(version)
	}
	return kinds
}

func coreKinds() []*Kind {
	return group(corev1.SchemeGroupVersion,
		declaration[*corev1.Namespace]{
			resource: "namespaces", list: &corev1.NamespaceList{}, short: "ns", clusterWide: true, names: apivalidation.NameIsDNSLabel,
			habits:   Habits{ReturnedOnDelete: true, DeletedOneByOne: true},
			defaults: defaults.Namespace, prepare: prepareNamespace, validate: validation.Namespace, status: validation.NamespaceStatus,
			subresources: map[string]subresource[*corev1.Namespace]{"finalize": {prepare: prepareFinalize, validate: validation.Namespace}},
			fields:       namespaceFields, table: tables.Namespaces(),
		},
		declaration[*corev1.Node]{
			resource: "nodes", list: &corev1.NodeList{}, short: "no", clusterWide: true, ownStatus: true,
			defaults: defaults.Node, validate: validation.Node, status: validation.NodeStatus, fields: nodeFields, table: tables.Nodes(),
		},
		declaration[*corev1.Pod]{
			resource: "pods", list: &corev1.PodList{}, short: "po", inAll: true, generation: specChanged[*corev1.Pod],
			habits:   Habits{ReturnedOnDelete: true},
			defaults: defaults.Pod, prepare: preparePod, validate: validation.Pod,
			subresources: map[string]subresource[*corev1.Pod]{
				"status":              {prepare: preparePodStatus, validate: validation.PodStatus},
				"ephemeralcontainers": {prepare: prepareEphemeralContainers, validate: validation.EphemeralContainers, toSpec: true},
			},
			fields: podFields, gracePeriod: podGracePeriod, table: tables.Pods(),
		},
		declaration[*corev1.PodTemplate]{
			resource: "podtemplates", list: &corev1.PodTemplateList{},
			habits:     Habits{ReturnedOnDelete: true},
			generation: func(t, old *corev1.PodTemplate) bool { return differ(t.Template, old.Template) },
			defaults:   defaults.PodTemplate, validate: validation.PodTemplate, table: tables.PodTemplates(),
		},
		declaration[*corev1.ReplicationController]{
			resource: "replicationcontrollers", list: &corev1.ReplicationControllerList{}, short: "rc", inAll: true,
			habits:     Habits{OrphansByDefault: true},
			generation: specChanged[*corev1.ReplicationController],
			defaults:   defaults.ReplicationController, validate: validation.ReplicationController,
			scale: &scale[*corev1.ReplicationController]{
				func(rc *corev1.ReplicationController) **int32 { return &rc.Spec.Replicas },
				func(rc *corev1.ReplicationController) (int32, *metav1.LabelSelector) {
					return rc.Status.Replicas, &metav1.LabelSelector{MatchLabels: rc.Spec.Selector}
				},
			},
			fields: func(rc *corev1.ReplicationController) fields.Set { return replicaFields(rc.Status.Replicas) },
			table:  tables.ReplicationControllers(),
		},
		declaration[*corev1.Event]{
			resource: "events", list: &corev1.EventList{}, short: "ev", names: validation.PathSegmentName,
			habits:   Habits{CreatedByUpdate: true},
			validate: validation.Event, fields: eventFields, table: tables.Events(),
		},
		declaration[*corev1.ServiceAccount]{
			resource: "serviceaccounts", list: &corev1.ServiceAccountList{}, short: "sa", table: tables.ServiceAccounts(),
			habits: Habits{ReturnedOnDelete: true},
		},
		declaration[*corev1.ConfigMap]{
			resource: "configmaps", list: &corev1.ConfigMapList{}, short: "cm",
			prepare: prepareConfigMap, validate: validation.ConfigMap, table: tables.ConfigMaps(),
		},
		declaration[*corev1.Secret]{
			resource: "secrets", list: &corev1.SecretList{}, defaults: defaults.Secret, prepare: prepareSecret, validate: validation.Secret,
			fields: func(s *corev1.Secret) fields.Set { return fields.Set{"type": string(s.Type)} }, table: tables.Secrets(),
		},
		declaration[*corev1.Service]{
			resource: "services", list: &corev1.ServiceList{}, short: "svc", inAll: true, names: apivalidation.NameIsDNS1035Label,
			habits:   Habits{CreatedByUpdate: true, ReturnedOnDelete: true},
			defaults: defaults.Service, prepare: prepareService, validate: validation.Service, status: validation.ServiceStatus,
			fields: serviceFields, table: tables.Services(),
		},
		declaration[*corev1.Endpoints]{
			resource: "endpoints", list: &corev1.EndpointsList{}, short: "ep",
			habits:   Habits{CreatedByUpdate: true, Deprecation: "v1 Endpoints is deprecated in v1.33+; use discovery.k8s.io/v1 EndpointSlice"},
			defaults: defaults.Endpoints, validate: validation.Endpoints, table: tables.Endpoints(),
		},
		declaration[*corev1.PersistentVolume]{
			resource: "persistentvolumes", list: &corev1.PersistentVolumeList{}, short: "pv", clusterWide: true,
			habits:   Habits{ReturnedOnDelete: true},
			defaults: defaults.PersistentVolume, prepare: prepareVolume, validate: validation.PersistentVolume,
			subresources: map[string]subresource[*corev1.PersistentVolume]{"status": {prepare: prepareVolumeStatus}},
			table:        tables.PersistentVolumes(),
		},
		declaration[*corev1.PersistentVolumeClaim]{
			resource: "persistentvolumeclaims", list: &corev1.PersistentVolumeClaimList{}, short: "pvc",
			habits:   Habits{ReturnedOnDelete: true},
			defaults: defaults.PersistentVolumeClaim, prepare: prepareClaim, validate: validation.PersistentVolumeClaim,
			table: tables.PersistentVolumeClaims(),
		},
	)
}

func appsKinds() []*Kind {
	return group(appsv1.SchemeGroupVersion,
		declaration[*appsv1.ReplicaSet]{
			resource: "replicasets", list: &appsv1.ReplicaSetList{}, short: "rs", inAll: true, generation: specChanged[*appsv1.ReplicaSet],
			defaults: defaults.ReplicaSet, validate: validation.ReplicaSet,
			scale: &scale[*appsv1.ReplicaSet]{
				func(rs *appsv1.ReplicaSet) **int32 { return &rs.Spec.Replicas },
				func(rs *appsv1.ReplicaSet) (int32, *metav1.LabelSelector) {
					return rs.Status.Replicas, rs.Spec.Selector
				},
			},
			fields: func(rs *appsv1.ReplicaSet) fields.Set { return replicaFields(rs.Status.Replicas) }, table: tables.ReplicaSets(),
		},
		declaration[*appsv1.Deployment]{
			resource: "deployments", list: &appsv1.DeploymentList{}, short: "deploy", inAll: true, generation: deploymentChanged,
			defaults: defaults.Deployment, prepare: prepareWorkload[*appsv1.Deployment], validate: validation.Deployment,
			scale: &scale[*appsv1.Deployment]{
				func(d *appsv1.Deployment) **int32 { return &d.Spec.Replicas },
				func(d *appsv1.Deployment) (int32, *metav1.LabelSelector) { return d.Status.Replicas, d.Spec.Selector },
			},
			table: tables.Deployments(),
		},
		declaration[*appsv1.StatefulSet]{
			resource: "statefulsets", list: &appsv1.StatefulSetList{}, short: "sts", inAll: true, names: apivalidation.NameIsDNSLabel,
			generation: specChanged[*appsv1.StatefulSet], defaults: defaults.StatefulSet,
			prepare: prepareWorkload[*appsv1.StatefulSet], validate: validation.StatefulSet,
			scale: &scale[*appsv1.StatefulSet]{
				func(s *appsv1.StatefulSet) **int32 { return &s.Spec.Replicas },
				func(s *appsv1.StatefulSet) (int32, *metav1.LabelSelector) { return s.Status.Replicas, s.Spec.Selector },
			},
			table: tables.StatefulSets(),
		},
		declaration[*appsv1.DaemonSet]{
			resource: "daemonsets", list: &appsv1.DaemonSetList{}, short: "ds", inAll: true, generation: specChanged[*appsv1.DaemonSet],
			defaults: defaults.DaemonSet, prepare: prepareDaemonSet, validate: validation.DaemonSet, table: tables.DaemonSets(),
		},
		declaration[*appsv1.ControllerRevision]{
			resource: "controllerrevisions", list: &appsv1.ControllerRevisionList{},
			validate: validation.ControllerRevision, table: tables.ControllerRevisions(),
		},
	)
}

func batchKinds() []*Kind {
	return group(batchv1.SchemeGroupVersion,
		declaration[*batchv1.Job]{
			resource: "jobs", list: &batchv1.JobList{}, inAll: true, generation: specChanged[*batchv1.Job],
			habits:   Habits{OrphansByDefault: true},
			defaults: defaults.Job, prepare: prepareJob, validate: validation.Job, fields: jobFields, table: tables.Jobs(),
		},
		declaration[*batchv1.CronJob]{
			resource: "cronjobs", list: &batchv1.CronJobList{}, short: "cj", inAll: true, generation: specChanged[*batchv1.CronJob],
			defaults: defaults.CronJob, validate: validation.CronJob, table: tables.CronJobs(),
		},
	)
}

func rbacKinds() []*Kind {
	return group(rbacv1.SchemeGroupVersion,
		declaration[*rbacv1.Role]{
			resource: "roles", list: &rbacv1.RoleList{}, names: validation.PathSegmentName,
			habits:   Habits{CreatedByUpdate: true},
			validate: validation.Role, table: tables.Roles[*rbacv1.Role](),
		},
		declaration[*rbacv1.RoleBinding]{
			resource: "rolebindings", list: &rbacv1.RoleBindingList{}, names: validation.PathSegmentName,
			habits:   Habits{CreatedByUpdate: true},
			defaults: defaults.RoleBinding, validate: validation.RoleBinding, table: tables.RoleBindings(),
		},
		declaration[*rbacv1.ClusterRole]{
			resource: "clusterroles", list: &rbacv1.ClusterRoleList{}, clusterWide: true, names: validation.PathSegmentName,
			habits:   Habits{CreatedByUpdate: true},
			validate: validation.ClusterRole, table: tables.Roles[*rbacv1.ClusterRole](),
		},
		declaration[*rbacv1.ClusterRoleBinding]{
			resource: "clusterrolebindings", list: &rbacv1.ClusterRoleBindingList{}, clusterWide: true, names: validation.PathSegmentName,
			habits:   Habits{CreatedByUpdate: true},
			defaults: defaults.ClusterRoleBinding, validate: validation.ClusterRoleBinding, table: tables.ClusterRoleBindings(),
		},
	)
}

// soleKinds returns the kinds that are alone in their API groups.
func soleKinds() []*Kind {
	return []*Kind{
		declaration[*autoscalingv2.HorizontalPodAutoscaler]{
			resource: "horizontalpodautoscalers", list: &autoscalingv2.HorizontalPodAutoscalerList{}, short: "hpa", inAll: true,
			defaults: defaults.Autoscaler, validate: validation.Autoscaler, table: tables.Autoscalers(),
		}.kind(autoscalingv2.SchemeGroupVersion),
		declaration[*policyv1.PodDisruptionBudget]{
			resource: "poddisruptionbudgets", list: &policyv1.PodDisruptionBudgetList{}, short: "pdb", names: validation.PathSegmentName,
			habits:     Habits{NeedsResourceVersion: true},
			generation: specChanged[*policyv1.PodDisruptionBudget], validate: validation.DisruptionBudget, table: tables.DisruptionBudgets(),
		}.kind(policyv1.SchemeGroupVersion),
		declaration[*discoveryv1.EndpointSlice]{
			resource: "endpointslices", list: &discoveryv1.EndpointSliceList{}, generation: sliceChanged,
			defaults: defaults.EndpointSlice, validate: validation.EndpointSlice, table: tables.EndpointSlices(),
		}.kind(discoveryv1.SchemeGroupVersion),
		declaration[*storagev1.StorageClass]{
			resource: "storageclasses", list: &storagev1.StorageClassList{}, short: "sc", clusterWide: true,
			habits:   Habits{ReturnedOnDelete: true},
			defaults: defaults.StorageClass, validate: validation.StorageClass, table: tables.StorageClasses(),
		}.kind(storagev1.SchemeGroupVersion),
		declaration[*schedulingv1.PriorityClass]{
			resource: "priorityclasses", list: &schedulingv1.PriorityClassList{}, short: "pc", clusterWide: true,
			generation: func(_, _ *schedulingv1.PriorityClass) bool { return false },
			defaults:   defaults.PriorityClass, validate: validation.PriorityClass, table: tables.PriorityClasses(),
		}.kind(schedulingv1.SchemeGroupVersion),
		declaration[*coordinationv1.Lease]{
			resource: "leases", list: &coordinationv1.LeaseList{}, validate: validation.Lease, table: tables.Leases(),
			habits: Habits{CreatedByUpdate: true, NeedsResourceVersion: true},
		}.kind(coordinationv1.SchemeGroupVersion),
	}
}
