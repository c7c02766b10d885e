package api

import (
	"maps"
	"net/http"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/api/aggregation"
	"coracle/controlplane/api/custom"
	"coracle/controlplane/api/discovery"
	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/openapi"
	"coracle/controlplane/view"
)

// The priorities in discovery: those of definitions are Kubernetes', and built-in kinds come before them.
const (
	builtInGroups, builtInVersions = 17000, 15
	customGroups, customVersions   = 1000, 100
)

// A catalog serves discovery and OpenAPI. It is made at the first request after a change to what they describe.
type catalog struct {
	server     *Server
	otherPaths []string

	mu          sync.Mutex
	definitions []*apiextensionsv1.CustomResourceDefinition
	remotes     []aggregation.Remote
	documents   *http.ServeMux
}

func (c *catalog) ServeHTTP(w http.ResponseWriter, req *http.Request) { c.current().ServeHTTP(w, req) }

func (c *catalog) current() http.Handler {
	c.mu.Lock()
	defer c.mu.Unlock()
	var definitions []*apiextensionsv1.CustomResourceDefinition
	c.server.config.View.Read(func(r *view.Reader) { definitions = view.All[*apiextensionsv1.CustomResourceDefinition](r) })
	remotes := c.server.services.Remotes()
	// The view replaces an object that changes, so pointers tell.
	if c.documents == nil || !slices.Equal(definitions, c.definitions) || !slices.Equal(remotes, c.remotes) {
		c.definitions, c.remotes = definitions, remotes
		c.documents = c.build()
	}
	return c.documents
}

func (c *catalog) build() *http.ServeMux {
	versions, additions := discovery.Describe(custom.Endpoints(c.definitions), customGroups, customVersions), custom.OpenAPI(c.definitions)
	builtIn := discovery.Describe(c.server.endpoints, builtInGroups, builtInVersions)
	for name, own := range builtIn {
		for _, added := range versions[name].Resources {
			if !slices.ContainsFunc(own.Resources, func(r metav1.APIResource) bool { return r.Name == added.Name }) {
				own.Resources = append(own.Resources, added)
			}
		}
		builtIn[name] = own
	}
	maps.Copy(versions, builtIn)
	for _, remote := range c.remotes {
		described := remote.Describe()
		versions[described.GroupVersion] = described
		if delete(additions, described.GroupVersion); remote.HasOpenAPI() {
			additions[described.GroupVersion] = openapi.Addition{Remote: remote}
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", endpoint.NotFound)
	openapi.Install(mux, additions)
	discovery.Install(mux, versions, c.server.config.Address.String(), slices.Concat(c.otherPaths, []string{"/openapi/v2", "/openapi/v3"})...)
	return mux
}
