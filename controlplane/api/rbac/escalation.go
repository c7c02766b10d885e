package rbac

import (
	"context"
	"fmt"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/component-helpers/auth/rbac/validation"

	"coracle/controlplane/view"
)

// maxCheckedRights bounds the work of one check, which grows with the product of each rule's lists.
const maxCheckedRights = 100_000

// An offer is what a role or binding hands out.
type offer struct {
	resource string
	role     rbacv1.RoleRef
	// verb, if the sender has it on the role, lets them hand out what they do not hold.
	verb  string
	rules []rbacv1.PolicyRule
	// rest is all else that decides who gets what.
	rest any
}

// Guard refuses a role or a binding that grants more than its sender holds, unless they
// may "escalate" or "bind" that role. Old is nil on creation. A write with no sender passes.
func (a Authorizer) Guard(ctx context.Context, object, old runtime.Object) error {
	sender, sent := request.UserFrom(ctx)
	if !sent || isMaster(sender) {
		return nil
	}
	offered := offerOf(object)
	if offered == nil || offered.equal(offerOf(old)) {
		return nil
	}
	namespace, name := object.(view.Object).GetNamespace(), object.(view.Object).GetName()
	roles := strings.ToLower(offered.role.Kind) + "s"
	decision, _, _ := a.Authorize(ctx, authorizer.AttributesRecord{
		User: sender, Verb: offered.verb, ResourceRequest: true,
		APIGroup: rbacv1.GroupName, Resource: roles, Namespace: namespace, Name: offered.role.Name,
	})
	if decision == authorizer.DecisionAllow {
		return nil
	}
	if offered.verb == "bind" {
		var exists bool
		if a.View.Read(func(r *view.Reader) { offered.rules, exists = rulesOf(r, namespace, offered.role) }); !exists {
			return apierrors.NewNotFound(rbacv1.Resource(roles), offered.role.Name)
		}
	}
	if err := checkHeld(sender, a.Rules(sender, namespace), offered.rules); err != nil {
		return apierrors.NewForbidden(rbacv1.Resource(offered.resource), name, err)
	}
	return nil
}

func offerOf(object runtime.Object) *offer {
	switch o := object.(type) {
	case *rbacv1.Role:
		return &offer{"roles", rbacv1.RoleRef{Kind: "Role", Name: o.Name}, "escalate", o.Rules, nil}
	case *rbacv1.ClusterRole:
		rules := o.Rules
		if o.AggregationRule != nil {
			rules = everything // it can gather any other role
		}
		// Its labels decide which other roles gather it.
		return &offer{"clusterroles", rbacv1.RoleRef{Kind: "ClusterRole", Name: o.Name}, "escalate", rules, []any{o.Labels, o.AggregationRule, o.Rules}}
	case *rbacv1.RoleBinding:
		return &offer{"rolebindings", o.RoleRef, "bind", nil, o.Subjects}
	case *rbacv1.ClusterRoleBinding:
		return &offer{"clusterrolebindings", o.RoleRef, "bind", nil, o.Subjects}
	}
	return nil
}

func (o *offer) equal(other *offer) bool {
	return other != nil && equality.Semantic.DeepEqual([]any{o.role, o.rules, o.rest}, []any{other.role, other.rules, other.rest})
}

func checkHeld(sender user.Info, held, offered []rbacv1.PolicyRule) error {
	var rights float64
	for _, rule := range offered {
		targets := float64(len(rule.APIGroups)) * float64(len(rule.Resources)) * float64(max(len(rule.ResourceNames), 1))
		rights += float64(len(rule.Verbs)) * (targets + float64(len(rule.NonResourceURLs)))
	}
	if rights > maxCheckedRights {
		return fmt.Errorf("its rules combine into more than %d rights; split the role", maxCheckedRights)
	}
	covered, missing := validation.Covers(held, offered)
	if covered {
		return nil
	}
	var lines []string
	for _, rule := range missing[:min(len(missing), 50)] {
		lines = append(lines, describe(rule))
	}
	slices.Sort(lines)
	return fmt.Errorf("user %q (groups=%q) is attempting to grant RBAC permissions not currently held:\n%s",
		sender.GetName(), sender.GetGroups(), strings.Join(slices.Compact(lines), "\n"))
}

func describe(rule rbacv1.PolicyRule) string {
	var parts []string
	add := func(name string, values []string) {
		if len(values) > 0 {
			parts = append(parts, fmt.Sprintf("%s:%q", name, values))
		}
	}
	add("APIGroups", rule.APIGroups)
	add("Resources", rule.Resources)
	add("NonResourceURLs", rule.NonResourceURLs)
	add("ResourceNames", rule.ResourceNames)
	add("Verbs", rule.Verbs)
	return "{" + strings.Join(parts, ", ") + "}"
}
