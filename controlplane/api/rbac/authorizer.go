// Package rbac decides who may do what, from the roles and bindings in the view.
// Members of system:masters may do anything. Nodes may do nothing: they speak to
// the gateway instead.
package rbac

import (
	"context"
	"fmt"
	"path"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/component-helpers/auth/rbac/validation"

	"coracle/controlplane/view"
)

// Authorizer answers from the view as it is at the time.
type Authorizer struct{ View *view.View }

// A grant is the rules that one binding gives.
type grant struct {
	rules  []rbacv1.PolicyRule
	source string
}

// Authorize allows a request that one of the user's rules covers.
func (a Authorizer) Authorize(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	if isMaster(request.GetUser()) {
		return authorizer.DecisionAllow, "", nil
	}
	needed := []rbacv1.PolicyRule{ruleFor(request)}
	for _, grant := range a.grants(request.GetUser(), request.GetNamespace()) {
		if covered, _ := validation.Covers(grant.rules, needed); covered {
			return authorizer.DecisionAllow, "RBAC: allowed by " + grant.source, nil
		}
	}
	return authorizer.DecisionNoOpinion, "", nil
}

// Rules returns what bindings let a user do in a namespace; with "", across the cluster.
func (a Authorizer) Rules(who user.Info, namespace string) (rules []rbacv1.PolicyRule) {
	for _, grant := range a.grants(who, namespace) {
		rules = append(rules, grant.rules...)
	}
	return rules
}

func isMaster(who user.Info) bool {
	return slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup)
}

// ruleFor returns the narrowest rule that allows a request.
func ruleFor(request authorizer.Attributes) rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: []string{request.GetVerb()}}
	if !request.IsResourceRequest() {
		rule.NonResourceURLs = []string{request.GetPath()}
		return rule
	}
	rule.APIGroups = []string{request.GetAPIGroup()}
	rule.Resources = []string{path.Join(request.GetResource(), request.GetSubresource())}
	if request.GetName() != "" {
		rule.ResourceNames = []string{request.GetName()}
	}
	return rule
}

func (a Authorizer) grants(who user.Info, namespace string) (grants []grant) {
	if slices.Contains(who.GetGroups(), user.NodesGroup) {
		return nil
	}
	a.View.Read(func(r *view.Reader) {
		add := func(kind, name, namespace string, role rbacv1.RoleRef, subjects []rbacv1.Subject) {
			if at := slices.IndexFunc(subjects, func(s rbacv1.Subject) bool { return names(s, namespace, who) }); at >= 0 {
				rules, _ := rulesOf(r, namespace, role)
				source := fmt.Sprintf("%s %q of %s %q to %s %q", kind, path.Join(name, namespace), role.Kind, role.Name, subjects[at].Kind, subjects[at].Name)
				grants = append(grants, grant{rules, source})
			}
		}
		for _, binding := range view.All[*rbacv1.ClusterRoleBinding](r) {
			add("ClusterRoleBinding", binding.Name, "", binding.RoleRef, binding.Subjects)
		}
		for _, binding := range view.InNamespace[*rbacv1.RoleBinding](r, namespace) {
			add("RoleBinding", binding.Name, namespace, binding.RoleRef, binding.Subjects)
		}
	})
	return grants
}

// names says whether the subject of a binding in a namespace is the user.
func names(subject rbacv1.Subject, namespace string, who user.Info) bool {
	switch subject.Kind {
	case rbacv1.UserKind:
		return subject.Name == who.GetName()
	case rbacv1.GroupKind:
		return slices.Contains(who.GetGroups(), subject.Name)
	case rbacv1.ServiceAccountKind:
		if subject.Namespace != "" {
			namespace = subject.Namespace
		}
		return namespace != "" && serviceaccount.MatchesUsername(namespace, subject.Name, who.GetName())
	}
	return false
}

func rulesOf(r *view.Reader, namespace string, ref rbacv1.RoleRef) (rules []rbacv1.PolicyRule, exists bool) {
	if ref.Kind == "Role" {
		if role := view.Get[*rbacv1.Role](r, namespace, ref.Name); role != nil {
			return role.Rules, true
		}
	} else if role := view.Get[*rbacv1.ClusterRole](r, "", ref.Name); role != nil {
		return role.Rules, true
	}
	return nil, false
}
