package monitoring

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	authorization "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"coracle/controlplane/pki"
	"coracle/internal/liveness"
)

// PortNumber is where each server answers for itself. The API's port leads to the active one.
const PortNumber = 6446

// Port serves /metrics, /healthz, /readyz and /livez.
type Port struct {
	Authority *pki.Authority
	// Addresses returns those of the servers.
	Addresses func() []string
	// APIPort is on this machine too. A standby holds no rights, so it asks there.
	APIPort uint16
	Metrics *Metrics
	// HasLeader says whether this server is, or follows, an active one.
	HasLeader func() bool
}

// Run serves until ctx ends. A server whose port is taken still runs the cluster.
func (p Port) Run(ctx context.Context, log *slog.Logger) {
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", PortNumber))
	if err != nil {
		log.Warn("this server's metrics are served only while it is active; free the port and restart it", "cause", err)
		return
	}
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", p.Metrics)
	mux.HandleFunc("GET /healthz", p.health)
	mux.HandleFunc("GET /readyz", p.health)
	web := &http.Server{
		Handler: liveness.Before(p.guard(mux)), ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	web.SetKeepAlivesEnabled(false) // so that no connection outlives its certificate
	defer context.AfterFunc(ctx, func() { web.Close() })()
	settings := p.Authority.ServingTLSAs(func() []string { return append(p.Addresses(), "127.0.0.1", "localhost") })
	_ = web.Serve(tls.NewListener(listener, settings)) // it ends only when closed
}

func (p Port) health(w http.ResponseWriter, _ *http.Request) {
	if !p.HasLeader() {
		http.Error(w, "this server reaches no active server; more than half of the servers must run", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprint(w, "ok")
}

func (p Port) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch allowed, err := p.allows(req); {
		case apierrors.IsUnauthorized(err):
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
		case err != nil:
			http.Error(w, "no active server could check your rights; an administrator's certificate needs none", http.StatusServiceUnavailable)
		case !allowed:
			http.Error(w, "Forbidden: this takes the right to get the path, as the ClusterRole system:monitoring gives", http.StatusForbidden)
		default:
			next.ServeHTTP(w, req)
		}
	})
}

// allows asks the API as the caller: with its token, or by impersonating its certificate.
func (p Port) allows(req *http.Request) (bool, error) {
	settings := &tls.Config{RootCAs: p.Authority.Pool()}
	config := &rest.Config{
		Host: fmt.Sprintf("https://127.0.0.1:%d", p.APIPort), Timeout: 5 * time.Second,
		Transport: &http.Transport{TLSClientConfig: settings, DisableKeepAlives: true},
	}
	switch scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " "); {
	case len(req.TLS.VerifiedChains) > 0 && req.TLS.VerifiedChains[0][0].Subject.CommonName != "":
		caller := req.TLS.VerifiedChains[0][0].Subject
		if slices.Contains(caller.Organization, user.SystemPrivilegedGroup) {
			return true, nil
		}
		config.Impersonate = rest.ImpersonationConfig{UserName: caller.CommonName, Groups: caller.Organization}
		settings.GetClientCertificate = p.administrator
	case strings.EqualFold(scheme, "bearer") && token != "":
		config.BearerToken = token
	default:
		return false, apierrors.NewUnauthorized("")
	}
	client, err := authorization.NewForConfig(config)
	if err != nil {
		return false, err
	}
	review, err := client.SelfSubjectAccessReviews().Create(req.Context(), &authorizationv1.SelfSubjectAccessReview{
		Spec: authorizationv1.SelfSubjectAccessReviewSpec{NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: "get", Path: req.URL.Path}},
	}, metav1.CreateOptions{})
	if apierrors.IsForbidden(err) { // as for a node, which may not even ask
		return false, nil
	}
	return err == nil && review.Status.Allowed, err
}

func (p Port) administrator(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	certificate, key, err := p.Authority.IssueClient(user.APIServerUser, user.SystemPrivilegedGroup)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(certificate, key)
	return &pair, err
}
