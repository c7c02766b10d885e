package rbac

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"

	"coracle/controlplane/view"
)

const (
	read  = "get list watch"
	write = "create delete deletecollection patch update"

	aggregateTo = "rbac.authorization.k8s.io/aggregate-to-"
)

var everything = []rbacv1.PolicyRule{allow("*", "*", "*"), allowPaths("*", "*")}

var viewRules = []rbacv1.PolicyRule{
	allow(read, "", `bindings configmaps endpoints events limitranges namespaces namespaces/status
		persistentvolumeclaims persistentvolumeclaims/status pods pods/log pods/status
		replicationcontrollers replicationcontrollers/scale replicationcontrollers/status
		resourcequotas resourcequotas/status serviceaccounts services services/status`),
	allow(read, "apps", `controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status
		replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status`),
	allow(read, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
	allow(read, "batch", "cronjobs cronjobs/status jobs jobs/status"),
	allow(read, "discovery.k8s.io", "endpointslices"),
	allow(read, "events.k8s.io", "events"),
	allow(read, "metrics.k8s.io", "nodes pods"),
	allow(read, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
	allow(read, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
}

// Endpoints are left out: whoever writes them can steer traffic into another namespace.
var editRules = []rbacv1.PolicyRule{
	allow(read+" "+write, "", "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
	allow(write, "", `configmaps events persistentvolumeclaims pods replicationcontrollers
		replicationcontrollers/scale serviceaccounts services`),
	allow("create", "", "pods/eviction serviceaccounts/token"),
	allow("impersonate", "", "serviceaccounts"),
	allow(write, "apps", "daemonsets deployments deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale"),
	allow(write, "autoscaling", "horizontalpodautoscalers"),
	allow(write, "batch", "cronjobs jobs"),
	allow(read+" "+write, "coordination.k8s.io", "leases"),
	allow(write, "events.k8s.io", "events"),
	allow(write, "networking.k8s.io", "ingresses networkpolicies"),
	allow(write, "policy", "poddisruptionbudgets"),
}

var adminRules = []rbacv1.PolicyRule{
	allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
	allow(read+" "+write, rbacv1.GroupName, "rolebindings roles"),
}

// schedulerRules are for a scheduler of the user's own, which pods name in spec.schedulerName.
var schedulerRules = []rbacv1.PolicyRule{
	allow(read, "", "namespaces nodes persistentvolumeclaims persistentvolumes pods replicationcontrollers services"),
	allow(read, "apps", "replicasets statefulsets"),
	allow(read, "policy", "poddisruptionbudgets"),
	allow("create", "", "bindings pods/binding"),
	allow("delete", "", "pods"),
	allow("patch update", "", "pods/status"),
	allow("create patch update", "", "events"),
	allow("create patch update", "events.k8s.io", "events"),
}

// Defaults returns the roles and bindings that every cluster has, under Kubernetes' names.
func Defaults() (objects []view.Object) {
	roles := []*rbacv1.ClusterRole{
		role("cluster-admin", "", everything...),
		role("admin", ""), role("edit", "admin"), role("view", "edit"),
		role("system:aggregate-to-admin", "admin", adminRules...),
		role("system:aggregate-to-edit", "edit", editRules...),
		role("system:aggregate-to-view", "view", viewRules...),
		role("system:basic-user", "",
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
			allow("create", "authentication.k8s.io", "selfsubjectreviews")),
		role("system:discovery", "", allowPaths("get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/")),
		role("system:monitoring", "", allowPaths("get", "/healthz /livez /metrics /readyz"), allow("get", "", "nodes/metrics")),
		role("system:kubelet-api-admin", "", allow(read, "", "nodes"), allow("*", "", "nodes/healthz nodes/metrics nodes/pods nodes/proxy nodes/stats")),
		role("system:kube-scheduler", "", schedulerRules...),
		role("system:auth-delegator", "",
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews")),
	}
	for _, r := range roles {
		if r.Rules == nil {
			selector := metav1.LabelSelector{MatchLabels: map[string]string{aggregateTo + r.Name: "true"}}
			r.AggregationRule = &rbacv1.AggregationRule{ClusterRoleSelectors: []metav1.LabelSelector{selector}}
		}
	}
	for _, r := range roles {
		if r.AggregationRule != nil {
			r.Rules = gather(r, roles)
		}
		objects = append(objects, r)
	}
	return slices.Concat(objects, []view.Object{
		binding("cluster-admin", user.SystemPrivilegedGroup),
		binding("system:basic-user", user.AllAuthenticated),
		binding("system:discovery", user.AllAuthenticated),
		binding("system:monitoring", user.MonitoringGroup),
	})
}

func defaultMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Labels: map[string]string{"kubernetes.io/bootstrapping": "rbac-defaults"}}
}

// role returns a role that is also part of the role partOf, if that is given.
func role(name, partOf string, rules ...rbacv1.PolicyRule) *rbacv1.ClusterRole {
	made := &rbacv1.ClusterRole{ObjectMeta: defaultMeta(name), Rules: rules}
	if partOf != "" {
		made.Labels[aggregateTo+partOf] = "true"
	}
	return made
}

func binding(role, group string) *rbacv1.ClusterRoleBinding {
	return &rbacv1.ClusterRoleBinding{
		ObjectMeta: defaultMeta(role),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group}},
	}
}

func allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

func allowPaths(verbs, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(paths)}
}
