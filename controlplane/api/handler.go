package api

import (
	"context"
	"fmt"
	"net/http"
	"net/http/pprof"
	"runtime"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	apiversion "k8s.io/apimachinery/pkg/version"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/filters/impersonation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/scheme"
	"coracle/controlplane/monitoring"
	"coracle/internal/version"
)

// kubernetesVersion is the release whose behaviour the API has.
var kubernetesVersion = apiversion.Info{
	Major: "1", Minor: "34", GitVersion: version.Kubernetes,
	GoVersion: runtime.Version(), Compiler: runtime.Compiler, Platform: runtime.GOOS + "/" + runtime.GOARCH,
}

const extensionPrefix = "/coracle/"

// handler wraps the router in its filters. A request meets the last one first.
func (s *Server) handler(router *endpoint.Router) http.Handler {
	h := withLimits(s.route(router), func(info *request.RequestInfo) bool {
		_, isRemote := s.services.For(info.Path)
		return isRemote || router.Streams(info)
	})
	h = monitoring.CountRequests(h)
	h = filters.WithAuthorization(h, authorizer.AuthorizerFunc(s.authorize), scheme.Codecs)
	h = impersonation.WithImpersonation(h, s.rights, scheme.Codecs)
	h = filters.WithAuthentication(h, s.Identities(), filters.Unauthorized(scheme.Codecs), nil, nil)
	h = s.withCurrentView(h)
	// Nothing is audited, but the libraries' handlers need the context for it.
	h = filters.WithAuditInit(filters.WithWarningRecorder(filters.WithCacheControl(h)))
	return filters.WithRequestInfo(filters.WithRequestReceivedTimestamp(h), &request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	})
}

// route gives an APIService the first claim to a request, and a definition the last.
func (s *Server) route(router *endpoint.Router) http.Handler {
	paths := s.nonResourcePaths()
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		info, _ := request.RequestInfoFrom(req.Context())
		switch remote, isRemote := s.services.For(req.URL.Path); {
		case isRemote:
			remote.ServeHTTP(w, req)
		case !info.IsResourceRequest:
			paths.ServeHTTP(w, req)
		case router.Has(info):
			router.ServeHTTP(w, req)
		case !s.custom.Serve(w, req):
			endpoint.NotFound(w, req)
		}
	})
}

// authorize demands the right to create a session in a pod, even one that is opened with
// a GET. Otherwise the right to read everything would include a shell.
func (s *Server) authorize(ctx context.Context, asked authorizer.Attributes) (authorizer.Decision, string, error) {
	if asked.GetResource() == "pods" {
		switch name := asked.GetSubresource(); name {
		case "exec", "attach", "portforward":
			asked = session{asked, name}
		}
	}
	return s.rights.Authorize(ctx, asked)
}

type session struct {
	authorizer.Attributes
	subresource string
}

func (session) GetVerb() string          { return "create" }
func (s session) GetSubresource() string { return s.subresource }

// withCurrentView lets identities, rights and admission reflect every acknowledged write.
func (s *Server) withCurrentView(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if err := s.registry.CatchUp(req.Context()); err != nil {
			endpoint.Refuse(w, req, apierrors.NewServiceUnavailable("the server is stopping"))
			return
		}
		next.ServeHTTP(w, req)
	})
}

func (s *Server) nonResourcePaths() *http.ServeMux {
	mux := http.NewServeMux()
	for _, path := range []string{"/version", "/version/{$}"} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, _ *http.Request) {
			responsewriters.WriteRawJSON(http.StatusOK, kubernetesVersion, w)
		})
	}
	checks := []string{"/healthz", "/livez", "/readyz"}
	for _, path := range checks {
		mux.HandleFunc("GET "+path, s.health)
	}
	if s.config.Metrics != nil {
		mux.Handle("GET /metrics", s.config.Metrics)
	}
	if s.config.Extension != nil {
		mux.Handle(extensionPrefix, s.config.Extension)
	}
	mux.HandleFunc("GET /debug/pprof/", pprof.Index)
	mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	mux.Handle("/", &catalog{server: s, otherPaths: append(checks, "/version")})
	return mux
}

func (s *Server) health(w http.ResponseWriter, req *http.Request) {
	if err := s.probeStore(req.Context()); err != nil {
		http.Error(w, "the store does not answer: "+err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprint(w, "ok")
}
