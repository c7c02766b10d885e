// Package custom serves the objects of CustomResourceDefinitions, with the stores,
// validation and conversion of k8s.io/apiextensions-apiserver. What a definition needs
// is built at its first request and for it alone, so a broken one affects no other.
package custom

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/podproxy"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
	"coracle/controlplane/waiting"
)

// lastEvents is how long a watch outlives its definition, to deliver the deletions that came before.
const lastEvents = time.Second

type definition = apiextensionsv1.CustomResourceDefinition

// Config is what custom resources are served with.
type Config struct {
	Store *store.Store
	// View must be fed from Store.
	View *view.View
	// Schemas are those of the built-in kinds, of which Scale is used.
	Schemas   managedfields.TypeConverter
	Rights    authorizer.UnconditionalAuthorizer
	Admission admission.Interface
	// Dialer reaches conversion webhooks.
	Dialer podproxy.Dialer
}

// Resources serves every definition in the view.
type Resources struct {
	Config
	following sync.Once
	mu        sync.Mutex
	editions  map[string]*edition // by the definition's name
}

// New returns the custom resources of a cluster.
func New(config Config) *Resources {
	return &Resources{Config: config, editions: map[string]*edition{}}
}

// Serve answers a request for a resource, unless no definition serves it.
func (r *Resources) Serve(w http.ResponseWriter, req *http.Request) (served bool) {
	info, _ := request.RequestInfoFrom(req.Context())
	e := r.current(info.Resource + "." + info.APIGroup)
	if e == nil || e.crd.Spec.Group != info.APIGroup || !apihelpers.HasServedCRDVersion(e.crd, info.APIVersion) {
		return false
	}
	if info.Verb == "watch" {
		// The client watches again, and meets the new schema or a 404.
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		defer context.AfterFunc(e.valid, cancel)()
		req = req.WithContext(ctx)
	}
	if conversion := e.crd.Spec.Conversion; conversion != nil && conversion.Webhook != nil {
		waiting.Begin(req.Context()) // the library calls it without the request's context
	}
	e.serve(w, req, info.APIVersion)
	return true
}

// current returns the edition of a definition that is established, or nil. It retires an older one.
func (r *Resources) current(name string) *edition {
	r.mu.Lock()
	defer r.mu.Unlock()
	crd, e := view.Lookup[*definition](r.View, "", name), r.editions[name]
	if e != nil && !e.describes(crd) {
		time.AfterFunc(lastEvents, e.retire)
		delete(r.editions, name)
		e = nil
	}
	if e == nil && crd != nil && established(crd) {
		e = r.newEdition(crd)
		r.editions[name] = e
		r.following.Do(func() {
			r.View.Track([]string{view.KindOf[*definition]()}, func(key view.Key) { go r.current(key.Name) })
		})
	}
	return e
}

func established(crd *definition) bool {
	return apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established)
}

// An edition is a definition as it is between two changes of its spec or names.
type edition struct {
	crd *definition
	// seen is the latest copy in the view that is known to be this edition.
	seen    *definition
	routers map[string]func() (*endpoint.Router, error) // by version
	valid   context.Context
	retire  context.CancelFunc
}

func (r *Resources) newEdition(crd *definition) *edition {
	e := &edition{crd: crd, seen: crd, routers: map[string]func() (*endpoint.Router, error){}}
	e.valid, e.retire = context.WithCancel(context.Background())
	shared := sync.OnceValues(func() (*model, error) { return newModel(crd, r.Dialer) })
	for _, version := range crd.Spec.Versions {
		e.routers[version.Name] = sync.OnceValues(func() (*endpoint.Router, error) {
			m, err := shared()
			if err != nil {
				return nil, err
			}
			return r.newRouter(m, version)
		})
	}
	return e
}

func (e *edition) describes(crd *definition) bool {
	same := crd == e.seen || crd != nil && crd.UID == e.crd.UID &&
		equality.Semantic.DeepEqual(crd.Status.AcceptedNames, e.crd.Status.AcceptedNames) &&
		(crd.Generation == e.seen.Generation || equality.Semantic.DeepEqual(crd.Spec, e.crd.Spec))
	if same {
		e.seen = crd
	}
	return same
}

func (e *edition) serve(w http.ResponseWriter, req *http.Request, version string) {
	build, defined := e.routers[version]
	if !defined {
		endpoint.Refuse(w, req, apierrors.NewInternalError(fmt.Errorf("CustomResourceDefinition %s has no version %s any more; add it again", e.crd.Name, version)))
		return
	}
	router, err := build()
	if err != nil {
		endpoint.Refuse(w, req, apierrors.NewInternalError(fmt.Errorf("CustomResourceDefinition %s cannot be served until it is corrected: %w", e.crd.Name, err)))
		return
	}
	router.ServeHTTP(w, req)
}
