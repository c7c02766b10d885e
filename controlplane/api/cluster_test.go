package api_test

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"coracle/controlplane/api"
	"coracle/controlplane/api/feed"
	"coracle/controlplane/loop"
	"coracle/controlplane/pki"
	"coracle/controlplane/plan"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
	"coracle/internal/must"
)

// A cluster is the API on real etcd and real TLS, with only its own controllers.
type cluster struct {
	*kubernetes.Clientset // the administrator's
	t                     *testing.T
	api                   *api.Server
	store                 *store.Store
	view                  *view.View
	authority             *pki.Authority
	url                   string
	stop                  func()
}

func start(t *testing.T, options ...func(*api.Config)) *cluster {
	t.Parallel()
	return startIn(t, t.TempDir(), options...)
}

func startIn(t *testing.T, dir string, options ...func(*api.Config)) *cluster {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	ctx, cancel := context.WithCancel(context.Background())
	c := &cluster{t: t, store: must.Get(store.Open(ctx, log, dir)), view: view.New(), authority: must.Get(pki.Open(dir))}
	config := api.Config{
		Store: c.store, View: c.view, TokenKey: c.authority.TokenKey, CACertificate: c.authority.CertificatePEM,
		Address: netip.MustParseAddrPort("192.0.2.1:6443"), ServiceRange: netip.MustParsePrefix("10.96.0.0/16"),
	}
	for _, option := range options {
		option(&config)
	}
	c.api = must.Get(api.New(config))
	changes := must.Get(feed.New(ctx, c.store, c.view))
	var running sync.WaitGroup
	running.Go(func() { must.Do(c.store.Run(ctx)) })
	running.Go(func() { must.Do(changes.Run(ctx)) })
	must.Do(c.api.Bootstrap(ctx))
	running.Go(func() { c.api.Run(ctx) })
	running.Go(func() {
		settle := func(ctx context.Context) error { return c.view.WaitFor(ctx, c.store.Revision()) }
		loop.Loop{View: c.view, Writer: c.api, Settle: settle, Log: log}.Run(ctx, c.api.Controllers())
	})
	server := httptest.NewUnstartedServer(c.api)
	server.EnableHTTP2, server.TLS = true, must.Get(c.authority.ServingTLS("127.0.0.1"))
	server.TLS.NextProtos = []string{"h2", "http/1.1"}
	server.StartTLS()
	c.stop = sync.OnceFunc(func() {
		server.CloseClientConnections()
		server.Close()
		cancel()
		running.Wait()
		c.store.Close()
	})
	t.Cleanup(c.stop)
	c.url = server.URL
	c.Clientset = c.as("admin", "system:masters")
	return c
}

func (c *cluster) anonymous() *rest.Config {
	return &rest.Config{Host: c.url, QPS: -1, WarningHandler: rest.NoWarnings{}, TLSClientConfig: rest.TLSClientConfig{CAData: c.authority.CertificatePEM}}
}

func (c *cluster) configFor(name string, groups ...string) *rest.Config {
	config := c.anonymous()
	var err error
	config.CertData, config.KeyData, err = c.authority.IssueClient(name, groups...)
	must.Do(err)
	return config
}

func (c *cluster) as(name string, groups ...string) *kubernetes.Clientset {
	return kubernetes.NewForConfigOrDie(c.configFor(name, groups...))
}

func (c *cluster) withToken(token string) *kubernetes.Clientset {
	config := c.anonymous()
	config.BearerToken = token
	return kubernetes.NewForConfigOrDie(config)
}

func (c *cluster) http() *http.Client {
	return must.Get(rest.HTTPClientFor(c.configFor("admin", "system:masters")))
}

func write[T view.Object](c *cluster, verb plan.Verb, object T) T {
	return must.Get(c.api.Write(c.t.Context(), "test", plan.Write{Verb: verb, Object: object})).(T)
}

func (c *cluster) eventually(what string, done func() bool) {
	c.t.Helper()
	if wait.PollUntilContextTimeout(c.t.Context(), 2*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }) != nil {
		c.t.Fatalf("gave up waiting until %s", what)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func wantRefusal(t *testing.T, err error, reason metav1.StatusReason, text string) {
	t.Helper()
	if err == nil || apierrors.ReasonForError(err) != reason || !strings.Contains(err.Error(), text) {
		t.Errorf("got %q (%v), want %s with %q", apierrors.ReasonForError(err), err, reason, text)
	}
}

func wantEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

var (
	create, update = metav1.CreateOptions{}, metav1.UpdateOptions{}
	get, list      = metav1.GetOptions{}, metav1.ListOptions{}
	remove         = metav1.DeleteOptions{}
	dryRun         = []string{metav1.DryRunAll}
	webLabels      = map[string]string{"app": "web"}
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "default", Name: name, Labels: webLabels}
}

func newPod(name string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: named(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "nginx"}}}}
}

func newDeployment(name string) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(name), Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: webLabels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: webLabels}, Spec: newPod("").Spec},
	}}
}

// race runs n calls at once, and returns their errors.
func race(n int, call func(i int) error) []error {
	errs := make([]error, n)
	var calls sync.WaitGroup
	for i := range n {
		calls.Go(func() { errs[i] = call(i) })
	}
	calls.Wait()
	return errs
}

func nameOf(object runtime.Object) string { return object.(metav1.Object).GetName() }
