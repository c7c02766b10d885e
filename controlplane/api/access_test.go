package api_test

import (
	"fmt"
	"net/http"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"coracle/controlplane/api"
	"coracle/controlplane/plan"
	"coracle/internal/must"
)

func roleBinding(name, clusterRole, user string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: named(name), Subjects: []rbacv1.Subject{{Kind: "User", Name: user}},
		RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: clusterRole},
	}
}

func rule(verb, group, resource string, names ...string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names}}
}

func TestStrangersAndNodesAreRefused(t *testing.T) {
	c, ctx := start(t), t.Context()
	for _, token := range []string{"", "nonsense"} {
		wantRefusal(t, errorOf(c.withToken(token).CoreV1().Pods("").List(ctx, list)), metav1.StatusReasonUnauthorized, "")
		wantRefusal(t, errorOf(c.withToken(token).ServerVersion()), metav1.StatusReasonUnauthorized, "")
	}
	must.Get(c.as("ann").ServerVersion())
	write(c, plan.Create, roleBinding("node", "view", "system:node:n1"))
	wantRefusal(t, errorOf(c.as("system:node:n1", "system:nodes").CoreV1().Pods("default").List(ctx, list)), metav1.StatusReasonForbidden, "")
}

func TestRolesGrantOnlyWhatTheyName(t *testing.T) {
	c, ctx := start(t), t.Context()
	ann := c.as("ann")
	wantRefusal(t, errorOf(ann.CoreV1().Pods("default").List(ctx, list)), metav1.StatusReasonForbidden,
		`pods is forbidden: User "ann" cannot list resource "pods" in API group "" in the namespace "default"`)
	write(c, plan.Create, roleBinding("ann", "view", "ann"))
	must.Get(ann.CoreV1().Pods("default").List(ctx, list))
	for _, err := range []error{
		errorOf(ann.CoreV1().Pods("").List(ctx, list)),
		errorOf(ann.CoreV1().Pods("kube-system").List(ctx, list)),
		errorOf(ann.CoreV1().Pods("default").Create(ctx, newPod("a"), create)),
		errorOf(ann.CoreV1().Secrets("default").Get(ctx, "open", get)),
	} {
		wantRefusal(t, err, metav1.StatusReasonForbidden, "ann")
	}

	extra := write(c, plan.Create, &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "extra", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-view": "true"}},
		Rules:      rule("get", "", "secrets", "open"),
	})
	mayRead := func(name string) bool {
		return must.Get(ann.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "secrets", Namespace: "default", Name: name},
		}}, create)).Status.Allowed
	}
	c.eventually("view gathers the role", func() bool { return mayRead("open") })
	wantEqual(t, "the right to another Secret", mayRead("closed"), false)
	write(c, plan.Delete, extra)
	c.eventually("view drops the role", func() bool { return !mayRead("open") })
}

func TestNobodyGrantsMoreThanTheyHold(t *testing.T) {
	c, ctx := start(t), t.Context()
	write(c, plan.Create, roleBinding("ann", "admin", "ann"))
	roles, bindings := c.as("ann").RbacV1().Roles("default"), c.as("ann").RbacV1().RoleBindings("default")
	role := must.Get(roles.Create(ctx, &rbacv1.Role{ObjectMeta: named("r"), Rules: rule("get", "", "pods")}, create))
	role.Rules = rule("*", "", "pods")
	wantRefusal(t, errorOf(roles.Update(ctx, role, update)), metav1.StatusReasonForbidden, `{APIGroups:[""], Resources:["pods"], Verbs:["*"]}`)
	must.Get(bindings.Create(ctx, roleBinding("bob", "edit", "bob"), create))
	all := roleBinding("all", "cluster-admin", "bob")
	wantRefusal(t, errorOf(bindings.Create(ctx, all, create)), metav1.StatusReasonForbidden, "not currently held")
	wantRefusal(t, errorOf(bindings.Update(ctx, all, update)), metav1.StatusReasonForbidden, "not currently held")
	wantRefusal(t, errorOf(bindings.Create(ctx, roleBinding("later", "missing", "ann"), create)), metav1.StatusReasonNotFound, "missing")

	write(c, plan.Create, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "binder"}, Rules: rule("bind", rbacv1.GroupName, "clusterroles", "cluster-admin")})
	write(c, plan.Create, roleBinding("binder", "binder", "ann"))
	must.Get(bindings.Create(ctx, all, create))
}

func TestImpersonation(t *testing.T) {
	c, ctx := start(t), t.Context()
	whoIs := func(user string, groups ...string) (*authenticationv1.SelfSubjectReview, error) {
		config := c.configFor(user, groups...)
		config.Impersonate.UserName = "bob"
		return kubernetes.NewForConfigOrDie(config).AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, create)
	}
	who := must.Get(whoIs("admin", "system:masters")).Status.UserInfo
	wantEqual(t, "the user", fmt.Sprint(who.Username, who.Groups), "bob[system:authenticated]")
	wantRefusal(t, errorOf(whoIs("ann")), metav1.StatusReasonForbidden, "cannot impersonate")
}

func TestATokenDiesWithWhatItIsBoundTo(t *testing.T) {
	c, ctx := start(t), t.Context()
	account := write(c, plan.Create, &corev1.ServiceAccount{ObjectMeta: named("default")})
	pod := write(c, plan.Create, newPod("web"))
	review := func(token string, audiences ...string) authenticationv1.TokenReviewStatus {
		asked := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: audiences}}
		return must.Get(c.AuthenticationV1().TokenReviews().Create(ctx, asked, create)).Status
	}
	works := func(token string) bool { return errorOf(c.withToken(token).ServerVersion()) == nil }
	ofPod, _, err := c.api.PodToken(ctx, pod, "", 0)
	must.Do(err)
	forVault, _, err := c.api.PodToken(ctx, pod, "vault", 0)
	must.Do(err)
	accounts := c.CoreV1().ServiceAccounts("default")
	unbound := must.Get(accounts.CreateToken(ctx, "default", &authenticationv1.TokenRequest{}, create)).Status.Token
	brief := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(5))}}
	wantRefusal(t, errorOf(accounts.CreateToken(ctx, "default", brief, create)), metav1.StatusReasonInvalid, "10 minutes")
	secret := &corev1.Secret{ObjectMeta: named("token"), Type: corev1.SecretTypeServiceAccountToken}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, corev1.ServiceAccountNameKey, "default")
	write(c, plan.Create, secret)
	var lasting string
	c.eventually("the Secret has a token", func() bool {
		lasting = string(must.Get(c.CoreV1().Secrets("default").Get(ctx, "token", get)).Data["token"])
		return lasting != ""
	})
	alive := func() string { return fmt.Sprint(works(ofPod), works(forVault), works(unbound), works(lasting)) }

	wantEqual(t, "the tokens", alive(), "true false true true")
	wantEqual(t, "the reviewed user", review(forVault, "vault").User.Username, "system:serviceaccount:default:default")
	wantEqual(t, "the review for another audience", review(ofPod, "vault").Authenticated, false)
	write(c, plan.Delete, pod)
	write(c, plan.Create, newPod("web"))
	wantEqual(t, "the tokens with the pod replaced", alive(), "false false true true")
	write(c, plan.Delete, account)
	wantEqual(t, "the tokens with the account gone", alive(), "false false false false")
	c.eventually("the Secret is gone", func() bool { return len(must.Get(c.CoreV1().Secrets("default").List(ctx, list)).Items) == 0 })
}

func TestHooksAreAuthorized(t *testing.T) {
	served := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "served") })
	c := start(t, func(config *api.Config) {
		config.PodStreams, config.Extension = map[string]http.Handler{"log": served, "exec": served}, served
	})
	write(c, plan.Create, &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: "reader"}, Rules: rule("get", "*", "*")})
	write(c, plan.Create, roleBinding("ann", "reader", "ann"))
	const pod = "/api/v1/namespaces/default/pods/web/"
	for path, reader := range map[string]bool{pod + "log": true, pod + "exec": false, "/coracle/images": false} {
		wantEqual(t, path, string(must.Get(c.RESTClient().Get().AbsPath(path).DoRaw(t.Context()))), "served")
		wantEqual(t, "a reader's access to "+path, c.as("ann").RESTClient().Get().AbsPath(path).Do(t.Context()).Error() == nil, reader)
	}
}
