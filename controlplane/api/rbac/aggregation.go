package rbac

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Aggregation keeps the rules of each ClusterRole with an aggregation rule equal to
// those of the roles that it selects.
var Aggregation = plan.For("clusterrole-aggregation-controller", func(pass plan.Pass, role *rbacv1.ClusterRole) (p plan.Plan) {
	if role.AggregationRule == nil {
		return p
	}
	if rules := gather(role, view.All[*rbacv1.ClusterRole](pass.View)); !equality.Semantic.DeepEqual(rules, role.Rules) {
		role = role.DeepCopy()
		role.Rules = rules
		p.Do(plan.Update, role)
	}
	return p
})

// gather follows aggregation down to the roles that have rules of their own, so that
// roles that select each other settle, and keep nothing that was taken away.
func gather(role *rbacv1.ClusterRole, all []*rbacv1.ClusterRole) (rules []rbacv1.PolicyRule) {
	for reached := []*rbacv1.ClusterRole{role}; len(reached) > 0; reached = reached[1:] {
		if next := reached[0]; next.AggregationRule != nil {
			var rest []*rbacv1.ClusterRole
			for _, other := range all {
				if selects(next.AggregationRule, other) {
					reached = append(reached, other)
				} else {
					rest = append(rest, other)
				}
			}
			all = rest
			continue
		}
		for _, rule := range reached[0].Rules {
			if !slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return equality.Semantic.DeepEqual(r, rule) }) {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func selects(rule *rbacv1.AggregationRule, role *rbacv1.ClusterRole) bool {
	return slices.ContainsFunc(rule.ClusterRoleSelectors, func(s metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		return err == nil && selector.Matches(labels.Set(role.Labels))
	})
}
