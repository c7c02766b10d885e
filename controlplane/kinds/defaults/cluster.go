package defaults

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Namespace labels a namespace with its name, so that selectors can pick it.
func Namespace(namespace *corev1.Namespace) {
	value(&namespace.Status.Phase, corev1.NamespaceActive)
	if namespace.Name != "" {
		metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
	}
}

// Node defaults what is allocatable, and fills each form of the pod range from the other.
func Node(node *corev1.Node) {
	roundUp(node.Status.Capacity, node.Status.Allocatable)
	if node.Status.Allocatable == nil {
		node.Status.Allocatable = maps.Clone(node.Status.Capacity)
	}
	spec := &node.Spec
	if len(spec.PodCIDRs) > 0 {
		value(&spec.PodCIDR, spec.PodCIDRs[0])
	}
	if spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR) {
		spec.PodCIDRs = []string{spec.PodCIDR}
	}
}

// Secret defaults the type, and moves stringData into data.
func Secret(secret *corev1.Secret) {
	value(&secret.Type, corev1.SecretTypeOpaque)
	for key, text := range secret.StringData {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data[key] = []byte(text)
	}
	secret.StringData = nil
}

// PriorityClass defaults the preemption policy.
func PriorityClass(class *schedulingv1.PriorityClass) {
	pointer(&class.PreemptionPolicy, corev1.PreemptLowerPriority)
}

// RoleBinding defaults the API groups of the role and the subjects.
func RoleBinding(b *rbacv1.RoleBinding) { binding(&b.RoleRef, b.Subjects) }

// ClusterRoleBinding defaults the API groups of the role and the subjects.
func ClusterRoleBinding(b *rbacv1.ClusterRoleBinding) { binding(&b.RoleRef, b.Subjects) }

func binding(role *rbacv1.RoleRef, subjects []rbacv1.Subject) {
	value(&role.APIGroup, rbacv1.GroupName)
	for i := range subjects {
		if subject := &subjects[i]; subject.Kind == rbacv1.UserKind || subject.Kind == rbacv1.GroupKind {
			value(&subject.APIGroup, rbacv1.GroupName)
		}
	}
}
