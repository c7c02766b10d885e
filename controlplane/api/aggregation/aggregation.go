// Package aggregation passes the requests for an APIService's group and version to its
// Service, with the caller's identity, and keeps its Available condition. Discovery is
// answered from what a server last said, so one that hangs holds up only its own clients.
package aggregation

import (
	"context"
	"crypto/ecdsa"
	"crypto/tls"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"

	"coracle/controlplane/api/discovery"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	firstRetry, lastRetry = 5 * time.Millisecond, 5 * time.Second
	// freshFor is how old a server's list of resources may be before a client's discovery has it fetched again.
	freshFor = 30 * time.Second
)

type apiService = apiregistrationv1.APIService

// Config is what APIServices are served with.
type Config struct {
	View   *view.View
	Writer plan.Writer
	Dial   func(ctx context.Context, namespace, service string, port int32) (net.Conn, error)
	// Secret is a key that every server of the cluster has. The proxy's own is derived from it.
	Secret *ecdsa.PrivateKey
	// CACertificate is the cluster's root certificate, in PEM.
	CACertificate []byte
	// BuiltIn says whether the server has a version of its own, which it serves while the APIService is not available.
	BuiltIn func(schema.GroupVersion) bool
}

// Services serves every APIService in the view.
type Services struct {
	Config
	identity func() (tls.Certificate, error)
	// due holds the APIServices to check.
	due workqueue.TypedRateLimitingInterface[view.Key]
}

// New returns the APIServices of a cluster. None becomes available without Run.
func New(config Config) *Services {
	return &Services{
		Config: config, identity: sync.OnceValues(func() (tls.Certificate, error) { return deriveIdentity(config.Secret) }),
		due: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[view.Key](firstRetry, lastRetry)),
	}
}

// An offer is what an APIService's server answered at its last check. It is kept in the view, under the same name.
type offer struct {
	metav1.ObjectMeta
	transport *http.Transport
	resources []metav1.APIResource
	openAPI   bool
	checked   time.Time
}

// A Remote is a version that another server has, as it is at one moment. Equal ones describe the same.
type Remote struct {
	services *Services
	service  *apiService
	// offer is nil while the server is not available.
	offer *offer
}

func versionOf(service *apiService) schema.GroupVersion {
	return schema.GroupVersion{Group: service.Spec.Group, Version: service.Spec.Version}
}

func (s *Services) remote(r *view.Reader, service *apiService) (remote Remote, isRemote bool) {
	if service == nil || service.Spec.Service == nil {
		return Remote{}, false
	}
	remote = Remote{services: s, service: service}
	if found := view.Get[*offer](r, "", service.Name); found != nil && found.UID == service.UID && helper.IsAPIServiceConditionTrue(service, apiregistrationv1.Available) {
		remote.offer = found
	}
	return remote, remote.offer != nil || !s.BuiltIn(versionOf(service))
}

// For returns the remote version that a path is in or names.
func (s *Services) For(path string) (remote Remote, isRemote bool) {
	rest, named := strings.CutPrefix(path, "/apis/")
	group, rest, versioned := strings.Cut(rest, "/")
	if named && versioned {
		version, _, _ := strings.Cut(rest, "/")
		s.View.Read(func(r *view.Reader) { remote, isRemote = s.remote(r, view.Get[*apiService](r, "", version+"."+group)) })
	}
	return remote, isRemote
}

// Remotes returns every remote version, and has those whose offers are old checked for the next caller.
func (s *Services) Remotes() (remotes []Remote) {
	s.View.Read(func(r *view.Reader) {
		for _, service := range view.All[*apiService](r) {
			if remote, isRemote := s.remote(r, service); isRemote {
				remotes = append(remotes, remote)
			}
		}
	})
	for _, remote := range remotes {
		if remote.offer != nil && time.Since(remote.offer.checked) > freshFor {
			s.due.Add(view.KeyOf(remote.service))
		}
	}
	return remotes
}

// Describe returns the version's entry in discovery.
func (r Remote) Describe() discovery.Version {
	described := discovery.Version{
		GroupVersion: versionOf(r.service), GroupPriority: r.service.Spec.GroupPriorityMinimum, Priority: r.service.Spec.VersionPriority, Stale: r.offer == nil,
	}
	if r.offer != nil {
		described.Resources = r.offer.resources
	}
	return described
}

// HasOpenAPI says whether the server describes the version in OpenAPI 3.
func (r Remote) HasOpenAPI() bool { return r.offer != nil && r.offer.openAPI }
