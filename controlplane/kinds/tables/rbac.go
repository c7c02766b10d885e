package tables

import (
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Roles is the table of Roles and of ClusterRoles.
func Roles[T metav1.Object]() Table[T] {
	return Table[T]{name[T](), column("Created At", "date", func(role T) string {
		return role.GetCreationTimestamp().UTC().Format(time.RFC3339)
	})}
}

// RoleBindings is the table of RoleBindings.
func RoleBindings() Table[*rbacv1.RoleBinding] {
	return bindings(func(b *rbacv1.RoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) { return b.RoleRef, b.Subjects })
}

// ClusterRoleBindings is the table of ClusterRoleBindings.
func ClusterRoleBindings() Table[*rbacv1.ClusterRoleBinding] {
	return bindings(func(b *rbacv1.ClusterRoleBinding) (rbacv1.RoleRef, []rbacv1.Subject) { return b.RoleRef, b.Subjects })
}

func bindings[T metav1.Object](parts func(T) (rbacv1.RoleRef, []rbacv1.Subject)) Table[T] {
	subjectsOf := func(kind string) Column[T] {
		return text(kind+"s", func(binding T) string {
			var names []string
			_, subjects := parts(binding)
			for _, subject := range subjects {
				switch {
				case subject.Kind != kind:
				case kind == rbacv1.ServiceAccountKind:
					names = append(names, subject.Namespace+"/"+subject.Name)
				default:
					names = append(names, subject.Name)
				}
			}
			return strings.Join(names, ", ")
		}).wide()
	}
	return aged(
		text("Role", func(binding T) string {
			role, _ := parts(binding)
			return role.Kind + "/" + role.Name
		}),
		subjectsOf(rbacv1.UserKind), subjectsOf(rbacv1.GroupKind), subjectsOf(rbacv1.ServiceAccountKind),
	)
}
