// Package endpoint describes each resource and subresource of the API, and routes
// requests for them to the handlers of k8s.io/apiserver.
package endpoint

import (
	"net/http"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/handlers"
)

// Endpoint is one resource or subresource in one version.
type Endpoint struct {
	Resource    schema.GroupVersionResource
	Subresource string
	// Kind is that of the bodies. Hub is the version that Storage takes them in, if another.
	Kind                   schema.GroupVersionKind
	Hub                    schema.GroupVersion
	Namespaced             bool
	ShortNames, Categories []string
	// Singular is the kind in lower case, unless set.
	Singular string
	Verbs    []string
	// Warning, if set, goes with every answer.
	Warning string
	// Unwritten names the top-level field that writes here cannot change, and so never own.
	Unwritten string
	// Storage implements the interfaces of k8s.io/apiserver's rest package that the verbs call for.
	Storage any
	// Stream, if set, takes every request in Storage's place and may run for as long as it likes.
	Stream http.Handler
	// Custom is set for a custom resource. It completes the handlers' scope, and gives it a field manager.
	Custom func(*handlers.RequestScope) error
}

// Name is like "pods" or "pods/status".
func (e Endpoint) Name() string { return path.Join(e.Resource.Resource, e.Subresource) }

// Root returns the path that a version's resources are under.
func Root(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}
