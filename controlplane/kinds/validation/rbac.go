package validation

import (
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Role checks a Role.
func Role(role, _ *rbacv1.Role) (errs field.ErrorList) {
	each(root(&errs).at("rules"), role.Rules, func(p place, rule *rbacv1.PolicyRule) {
		policyRule(p, rule)
		p.at("nonResourceURLs").invalidIf(len(rule.NonResourceURLs) > 0, rule.NonResourceURLs, "namespaced rules cannot apply to non-resource URLs")
	})
	return errs
}

// ClusterRole checks a ClusterRole.
func ClusterRole(role, _ *rbacv1.ClusterRole) (errs field.ErrorList) {
	p := root(&errs)
	each(p.at("rules"), role.Rules, policyRule)
	if role.AggregationRule != nil {
		p, selectors := p.at("aggregationRule", "clusterRoleSelectors"), role.AggregationRule.ClusterRoleSelectors
		p.requiredIf(len(selectors) == 0, "at least one clusterRoleSelector required if aggregationRule is non-nil")
		each(p, selectors, place.selector)
	}
	return errs
}

func policyRule(p place, rule *rbacv1.PolicyRule) {
	p.at("verbs").requiredIf(len(rule.Verbs) == 0, "verbs must contain at least one value")
	if len(rule.NonResourceURLs) > 0 {
		p.at("nonResourceURLs").invalidIf(len(rule.APIGroups)+len(rule.Resources)+len(rule.ResourceNames) > 0, rule.NonResourceURLs,
			"rules cannot apply to both regular resources and non-resource URLs")
		return
	}
	p.at("apiGroups").requiredIf(len(rule.APIGroups) == 0, "resource rules must supply at least one api group")
	p.at("resources").requiredIf(len(rule.Resources) == 0, "resource rules must supply at least one resource")
}

// RoleBinding checks a RoleBinding.
func RoleBinding(binding, old *rbacv1.RoleBinding) (errs field.ErrorList) {
	p := root(&errs)
	roleRef(p.at("roleRef"), binding.RoleRef, "Role", "ClusterRole")
	each(p.at("subjects"), binding.Subjects, subject)
	p.at("roleRef").invalidIf(old != nil && binding.RoleRef != old.RoleRef, binding.RoleRef, "cannot change roleRef")
	return errs
}

// ClusterRoleBinding checks a ClusterRoleBinding.
func ClusterRoleBinding(binding, old *rbacv1.ClusterRoleBinding) (errs field.ErrorList) {
	p := root(&errs)
	roleRef(p.at("roleRef"), binding.RoleRef, "ClusterRole")
	each(p.at("subjects"), binding.Subjects, func(p place, s *rbacv1.Subject) {
		subject(p, s)
		p.at("namespace").requiredIf(s.Kind == rbacv1.ServiceAccountKind && s.Namespace == "", "")
	})
	p.at("roleRef").invalidIf(old != nil && binding.RoleRef != old.RoleRef, binding.RoleRef, "cannot change roleRef")
	return errs
}

func roleRef(p place, ref rbacv1.RoleRef, kinds ...string) {
	oneOf(p.at("apiGroup"), ref.APIGroup, rbacv1.GroupName)
	oneOf(p.at("kind"), ref.Kind, kinds...)
	p.at("name").needs(ref.Name, content.IsPathSegmentName)
}

func subject(p place, s *rbacv1.Subject) {
	oneOf(p.at("kind"), s.Kind, rbacv1.ServiceAccountKind, rbacv1.UserKind, rbacv1.GroupKind)
	if s.Kind == rbacv1.ServiceAccountKind {
		p.at("name").needs(s.Name, dnsName)
		oneOf(p.at("apiGroup"), s.APIGroup, "")
	} else {
		p.at("name").present(s.Name)
		oneOf(p.at("apiGroup"), s.APIGroup, rbacv1.GroupName)
	}
}
