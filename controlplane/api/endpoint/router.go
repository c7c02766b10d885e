package endpoint

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/api/watches"
)

// MaxBodyBytes is the largest body that a request for a resource may have.
const MaxBodyBytes = 3 << 20

// Each "copy" of a JSON patch can double the object, and the library has no limit of its own.
func init() { jsonpatch.AccumulatedCopySizeLimit = MaxBodyBytes }

// A watch that sets no timeout lasts between one and two of these.
const watchLifetime = 30 * time.Minute

// PatchTypes are the media types that a patch may have.
var PatchTypes = []string{
	string(types.JSONPatchType), string(types.MergePatchType), string(types.StrategicMergePatchType), string(types.ApplyYAMLPatchType),
}

// Router serves requests for resources. Their contexts must hold a request.RequestInfo.
type Router struct{ routes map[address]*route }

type address struct {
	resource    schema.GroupVersionResource
	subresource string
}

type route struct {
	Endpoint
	scope *handlers.RequestScope
	admit admission.Interface
}

// NewRouter returns a router for the endpoints. It asks the authorizer only about
// updates and patches that turn out to create their object.
func NewRouter(endpoints []Endpoint, schemas managedfields.TypeConverter, rights authorizer.UnconditionalAuthorizer, admit admission.Interface) (*Router, error) {
	router := &Router{routes: map[address]*route{}}
	for _, e := range endpoints {
		if e.Stream != nil {
			router.routes[address{e.Resource, e.Subresource}] = &route{Endpoint: e, admit: admit}
			continue
		}
		table, _ := e.Storage.(rest.TableConvertor)
		scope := &handlers.RequestScope{
			Namer:               handlers.ContextBasedNaming{Namer: meta.NewAccessor(), ClusterScoped: !e.Namespaced},
			Serializer:          scheme.Codecs,
			ParameterCodec:      metav1.ParameterCodec,
			Creater:             scheme.Scheme, //nolint:misspell // the library's name
			Convertor:           scheme.ForAdmission.ObjectConvertor,
			Defaulter:           scheme.Scheme,
			Typer:               scheme.Scheme,
			UnsafeConvertor:     runtime.UnsafeObjectConvertor(scheme.Scheme),
			Authorizer:          rights,
			TableConvertor:      table,
			Resource:            e.Resource,
			Subresource:         e.Subresource,
			Kind:                e.Kind,
			MetaGroupVersion:    metav1.SchemeGroupVersion,
			HubGroupVersion:     e.hub(),
			MaxRequestBodyBytes: MaxBodyBytes,

			EquivalentResourceMapper: scheme.ForAdmission,
		}
		var err error
		if e.Custom != nil {
			err = e.Custom(scope)
		} else {
			scope.FieldManager, err = e.FieldManager(schemas)
		}
		if err != nil {
			return nil, fmt.Errorf("serve %s: %w", e.Name(), err)
		}
		router.routes[address{e.Resource, e.Subresource}] = &route{e, scope, admit}
	}
	return router, nil
}

// FieldManager returns what records who wrote which field through the endpoint.
func (e Endpoint) FieldManager(schemas managedfields.TypeConverter) (*managedfields.FieldManager, error) {
	unwritten := map[fieldpath.APIVersion]*fieldpath.Set{}
	if e.Unwritten != "" {
		for _, version := range []schema.GroupVersion{e.Kind.GroupVersion(), e.hub()} {
			unwritten[fieldpath.APIVersion(version.String())] = fieldpath.NewSet(fieldpath.MakePathOrDie(e.Unwritten))
		}
	}
	return managedfields.NewDefaultFieldManager(schemas, runtime.UnsafeObjectConvertor(scheme.Scheme), scheme.Scheme, scheme.Scheme,
		e.Kind, e.hub(), e.Subresource, fieldpath.NewExcludeFilterSetMap(unwritten))
}

func (e Endpoint) hub() schema.GroupVersion { return cmp.Or(e.Hub, e.Kind.GroupVersion()) }

// Has says whether a request is for one of the endpoints.
func (r *Router) Has(info *request.RequestInfo) bool { return r.find(info) != nil }

// Streams says whether a request is for an endpoint with a Stream.
func (r *Router) Streams(info *request.RequestInfo) bool {
	route := r.find(info)
	return route != nil && route.Stream != nil
}

func (r *Router) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	info, _ := request.RequestInfoFrom(req.Context())
	switch route := r.find(info); {
	case route == nil:
		NotFound(w, req)
	case !route.takes(info):
		Refuse(w, req, apierrors.NewGenericServerResponse(http.StatusMethodNotAllowed, info.Verb, schema.GroupResource{}, "", "", 0, false))
	case route.Stream != nil:
		route.stream(w, req, info)
	default:
		warning.AddWarning(req.Context(), "", route.Warning)
		route.handler(info.Verb).ServeHTTP(w, req)
	}
}

func (r *Router) find(info *request.RequestInfo) *route {
	resource := schema.GroupVersionResource{Group: info.APIGroup, Version: info.APIVersion, Resource: info.Resource}
	route := r.routes[address{resource, info.Subresource}]
	if route == nil || len(info.Parts) > 3 && route.Subresource != "proxy" {
		return nil
	}
	// A request for a namespace counts as one inside it.
	if !route.Namespaced && info.Namespace != "" && (info.Resource != "namespaces" || info.Namespace != info.Name) {
		return nil
	}
	if route.Namespaced && info.Namespace == "" && len(info.Parts) > 1 {
		return nil
	}
	return route
}

func (r *route) takes(info *request.RequestInfo) bool {
	named := len(info.Parts) > 1
	switch info.Verb {
	case "create", "deletecollection":
		if named != (r.Subresource != "") || r.Namespaced && info.Namespace == "" {
			return false
		}
	case "update", "patch":
		if !named {
			return false
		}
	}
	return slices.Contains(r.Verbs, info.Verb)
}

// handler is called for each request, because the libraries' handlers change what they capture.
func (r *route) handler(verb string) http.Handler {
	switch verb {
	case "get":
		return handlers.GetResource(r.Storage.(rest.Getter), r.scope)
	case "list", "watch":
		watcher, _ := r.Storage.(rest.Watcher)
		list := handlers.ListResource(r.Storage.(rest.Lister), watcher, r.scope, verb == "watch", watchLifetime)
		if verb == "watch" {
			return watches.Gather(list)
		}
		return list
	case "update":
		return handlers.UpdateResource(r.Storage.(rest.Updater), r.scope, r.admit)
	case "patch":
		return handlers.PatchResource(r.Storage.(rest.Patcher), r.scope, r.admit, r.patchTypes())
	case "delete":
		return handlers.DeleteResource(r.Storage.(rest.GracefulDeleter), true, r.scope, r.admit)
	case "deletecollection":
		return handlers.DeleteCollection(r.Storage.(rest.CollectionDeleter), true, r.scope, r.admit)
	}
	action, isAction := r.Storage.(rest.NamedCreater)
	switch {
	case !isAction:
		return handlers.CreateResource(r.Storage.(rest.Creater), r.scope, r.admit) //nolint:misspell // the library's name
	case r.Subresource == "":
		return handlers.CreateResource(unnamed{action}, r.scope, r.admit)
	default:
		return handlers.CreateNamedResource(action, r.scope, r.admit)
	}
}

// patchTypes leaves out the strategic merge for a custom resource, which has no Go type to tell the strategy.
func (r *route) patchTypes() []string {
	if r.Custom == nil {
		return PatchTypes
	}
	return []string{string(types.JSONPatchType), string(types.MergePatchType), string(types.ApplyYAMLPatchType)}
}

// Refuse answers with an error, as a Status in the encoding that the client asked for.
func Refuse(w http.ResponseWriter, req *http.Request, err error) {
	responsewriters.ErrorNegotiated(err, scheme.Codecs, schema.GroupVersion{Version: "v1"}, w, req)
}

// NotFound answers a request for a path that is not served.
func NotFound(w http.ResponseWriter, req *http.Request) {
	Refuse(w, req, apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false))
}
