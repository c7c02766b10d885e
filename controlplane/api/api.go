// Package api puts the Kubernetes API together: an HTTP handler for clients, and a
// writer that takes controllers' writes through the same rules without HTTP.
package api

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/admission/chain"
	"coracle/controlplane/api/aggregation"
	"coracle/controlplane/api/allocation"
	"coracle/controlplane/api/bootstrap"
	"coracle/controlplane/api/components"
	"coracle/controlplane/api/custom"
	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/identity"
	"coracle/controlplane/api/metrics"
	"coracle/controlplane/api/openapi"
	"coracle/controlplane/api/podproxy"
	"coracle/controlplane/api/rbac"
	"coracle/controlplane/api/registry"
	"coracle/controlplane/api/reviews"
	"coracle/controlplane/api/unserved"
	"coracle/controlplane/controllers/autoscaler/adapters"
	"coracle/controlplane/loop"
	"coracle/controlplane/plan"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

// Config is what the API is made from.
type Config struct {
	Store *store.Store
	// View must be fed from Store.
	View *view.View
	// Address is where pods reach this server.
	Address      netip.AddrPort
	ServiceRange netip.Prefix
	TokenKey     *ecdsa.PrivateKey
	// CACertificate is the cluster's root certificate, in PEM.
	CACertificate []byte

	// PodStreams serves subresources of pods by name: "log", "exec", "attach" and
	// "portforward". Extension, if set, serves the paths under /coracle/. Both get
	// authorized requests, with a request.RequestInfo in the context and no limit of
	// time or size, and may hijack the connection.
	PodStreams map[string]http.Handler
	Extension  http.Handler
	// Forward, if set, carries the requests of pods/proxy and services/proxy.
	Forward podproxy.Forward
	// Metrics, if set, serves /metrics. More holds endpoints that are served beside the API's own.
	Metrics http.Handler
	More    []endpoint.Endpoint
}

// Server is the API. It must be served over TLS that verifies client certificates.
type Server struct {
	http.Handler
	config    Config
	registry  *registry.Registry
	tokens    *identity.Tokens
	rights    rbac.Authorizer
	events    loop.Recorder
	bootstrap plan.Controller
	endpoints []endpoint.Endpoint
	custom    *custom.Resources
	services  *aggregation.Services
}

// New returns the API of a store.
func New(config Config) (*Server, error) {
	services, err := allocation.NewRange(config.ServiceRange)
	if err != nil {
		return nil, err
	}
	s := &Server{
		config:    config,
		tokens:    &identity.Tokens{Key: config.TokenKey, View: config.View},
		rights:    rbac.Authorizer{View: config.View},
		bootstrap: bootstrap.Controller(services.API(), config.Address),
	}
	schemas := openapi.Schemas()
	s.registry, err = registry.New(registry.Config{Store: config.Store, View: config.View, Services: services, Schemas: schemas, Guard: s.rights.Guard, Admission: s.newAdmission()})
	if err != nil {
		return nil, err
	}
	s.endpoints = slices.Concat(s.registry.Endpoints(), podStreams(config.PodStreams), unserved.Endpoints(),
		reviews.Endpoints(s.rights, s.tokens), metrics.Endpoints(config.View), []endpoint.Endpoint{s.tokens.Endpoint(), components.Endpoint(s.probeStore)})
	s.endpoints = append(s.endpoints, config.More...)
	if config.Forward != nil {
		s.endpoints = append(s.endpoints, podproxy.Endpoints(config.View, config.Forward)...)
	}
	admit, dialer := s.registry.Admission, podproxy.Dialer{View: config.View, Forward: config.Forward}
	s.custom = custom.New(custom.Config{Store: config.Store, View: config.View, Schemas: schemas, Rights: s.rights, Admission: admit, Dialer: dialer})
	s.services = aggregation.New(aggregation.Config{
		View: config.View, Writer: s, Dial: dialer.DialService, Secret: config.TokenKey, CACertificate: config.CACertificate, BuiltIn: s.builtIn,
	})
	router, err := endpoint.NewRouter(s.endpoints, schemas, s.rights, admit)
	if err != nil {
		return nil, err
	}
	s.Handler = s.handler(router)
	return s, nil
}

func (s *Server) builtIn(version schema.GroupVersion) bool {
	return slices.ContainsFunc(s.endpoints, func(e endpoint.Endpoint) bool { return e.Resource.GroupVersion() == version })
}

// Run watches over the servers of APIServices, and reads autoscalers' metrics from them, until ctx ends.
func (s *Server) Run(ctx context.Context) {
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() { adapters.Run(ctx, s.config.View, s.services.Get) })
	s.services.Run(ctx)
}

// Identities tells who sent a request, as the API does.
func (s *Server) Identities() authenticator.Request { return identity.Authenticator(s.tokens) }

// Endpoints returns all that is built in.
func (s *Server) Endpoints() []endpoint.Endpoint { return s.endpoints }

// Write implements plan.Writer. Its errors are API Status errors.
func (s *Server) Write(ctx context.Context, manager string, write plan.Write) (view.Object, error) {
	if _, isCustom := write.Object.(*view.Custom); isCustom {
		ctx, sender := chain.AsController(ctx, manager, write.Object)
		return write.Object, s.custom.Write(request.WithUser(ctx, sender), manager, write)
	}
	if write.Verb == plan.Finalize {
		s.services.Empty(ctx, write.Object.GetName())
	}
	return s.registry.Write(ctx, manager, write)
}

// Bootstrap makes the objects that a cluster starts with. Call it before serving,
// with the store and the feed running.
func (s *Server) Bootstrap(ctx context.Context) error {
	var planned plan.Plan
	s.config.View.Read(func(r *view.Reader) {
		pass := plan.Pass{View: r, Now: time.Now()}
		planned = s.bootstrap.Plan(pass)
		// In a cluster that has run before, a webhook might refuse these, so there the loop makes them.
		if view.Get[*corev1.Namespace](r, "", metav1.NamespaceSystem) == nil {
			planned.Add(s.services.Controller().Plan(pass).Writes...)
		}
	})
	for _, write := range planned.Writes {
		if _, err := s.Write(ctx, s.bootstrap.Name, write); err != nil {
			return fmt.Errorf("%s %s: %w", write.Verb, view.KeyOf(write.Object), err)
		}
	}
	return s.registry.CatchUp(ctx)
}

// Controllers returns those that belong to the API, for the loop to run with the rest.
func (s *Server) Controllers() []plan.Controller {
	return []plan.Controller{s.bootstrap, rbac.Aggregation, s.services.Controller(), s.tokens.SecretController(s.config.CACertificate)}
}

// accountPatience is how long a pod's token waits for a new namespace's default account.
const accountPatience = 2 * time.Second

// PodToken issues a token of the pod's service account that dies with the pod. An empty
// audience is the API, and a zero lifetime an hour. It reads the view, and writes nothing.
func (s *Server) PodToken(ctx context.Context, pod *corev1.Pod, audience string, lifetime time.Duration) (token string, expires time.Time, err error) {
	asked := &authenticationv1.TokenRequest{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName}}
	asked.Spec.BoundObjectRef = &authenticationv1.BoundObjectReference{Kind: "Pod", Name: pod.Name, UID: pod.UID}
	if audience != "" {
		asked.Spec.Audiences = []string{audience}
	}
	if lifetime != 0 {
		asked.Spec.ExpirationSeconds = new(int64(lifetime.Seconds()))
	}
	ctx, cancel := context.WithTimeout(ctx, accountPatience)
	defer cancel()
	// The first round waits for nothing, the second for what is stored, and each later one for a write.
	for revision := int64(0); s.config.View.WaitFor(ctx, revision) == nil; revision = max(revision+1, s.config.Store.Revision()) {
		if err = s.tokens.Issue(asked); !apierrors.IsNotFound(err) {
			break
		}
	}
	return asked.Status.Token, asked.Status.ExpirationTimestamp.Time, err
}

var streamKinds = map[string]string{"log": "Pod", "exec": "PodExecOptions", "attach": "PodAttachOptions", "portforward": "PodPortForwardOptions"}

func podStreams(handlers map[string]http.Handler) (endpoints []endpoint.Endpoint) {
	for name, handler := range handlers {
		verbs := []string{"create", "get"}
		if name == "log" {
			verbs = []string{"get"}
		}
		endpoints = append(endpoints, endpoint.Endpoint{
			Resource: corev1.SchemeGroupVersion.WithResource("pods"), Subresource: name,
			Kind: corev1.SchemeGroupVersion.WithKind(streamKinds[name]), Namespaced: true, Verbs: verbs, Stream: handler,
		})
	}
	return endpoints
}
