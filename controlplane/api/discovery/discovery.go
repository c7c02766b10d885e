// Package discovery tells clients which groups, versions and resources are served,
// in the aggregated form and in the older one of a document for each version.
package discovery

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	apiendpoints "k8s.io/apiserver/pkg/endpoints"
	"k8s.io/apiserver/pkg/endpoints/discovery/aggregated"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/scheme"
)

// Install adds /api, /apis, the documents below them, and at / an index of those and
// of the other paths. Address is the server's host and port.
func Install(mux *http.ServeMux, endpoints []endpoint.Endpoint, address string, otherPaths ...string) error {
	index := metav1.RootPaths{Paths: otherPaths}
	serve := func(path string, handler http.Handler) {
		mux.Handle("GET "+path, handler)
		mux.Handle("GET "+path+"/{$}", handler)
		index.Paths = append(index.Paths, path)
	}
	core, named := aggregated.NewResourceManager("api"), aggregated.NewResourceManager("apis")
	groups := &metav1.APIGroupList{}
	versions, resources := byVersion(endpoints)
	for _, version := range versions {
		serve(endpoint.Root(version), document(&metav1.APIResourceList{GroupVersion: version.String(), APIResources: resources[version]}))
		described, err := apiendpoints.ConvertGroupVersionIntoToDiscovery(resources[version])
		if err != nil {
			return err
		}
		whole := apidiscoveryv2.APIVersionDiscovery{Version: version.Version, Resources: described, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
		if version.Group == "" {
			core.AddGroupVersion("", whole)
			continue
		}
		named.AddGroupVersion(version.Group, whole)
		addVersion(groups, version)
	}
	for _, group := range groups.Groups {
		serve("/apis/"+group.Name, document(&group))
	}
	coreVersions := &metav1.APIVersions{
		Versions:                   []string{"v1"},
		ServerAddressByClientCIDRs: []metav1.ServerAddressByClientCIDR{{ClientCIDR: "0.0.0.0/0", ServerAddress: address}},
	}
	serve("/api", aggregated.WrapAggregatedDiscoveryToHandler(document(coreVersions), core, nil))
	serve("/apis", aggregated.WrapAggregatedDiscoveryToHandler(document(groups), named, nil))
	slices.Sort(index.Paths)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { responsewriters.WriteRawJSON(http.StatusOK, index, w) })
	return nil
}

// byVersion sorts the versions by group, and each group's preferred one first.
func byVersion(endpoints []endpoint.Endpoint) ([]schema.GroupVersion, map[schema.GroupVersion][]metav1.APIResource) {
	var versions []schema.GroupVersion
	resources := map[schema.GroupVersion][]metav1.APIResource{}
	byName := func(a, b endpoint.Endpoint) int { return cmp.Compare(a.Name(), b.Name()) }
	for _, e := range slices.SortedFunc(slices.Values(endpoints), byName) {
		served := e.Resource.GroupVersion()
		if resources[served] == nil {
			versions = append(versions, served)
		}
		resources[served] = append(resources[served], describe(e))
	}
	slices.SortFunc(versions, func(a, b schema.GroupVersion) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
	return versions, resources
}

func describe(e endpoint.Endpoint) metav1.APIResource {
	resource := metav1.APIResource{
		Name: e.Name(), Kind: e.Kind.Kind, Namespaced: e.Namespaced,
		Verbs: e.Verbs, ShortNames: e.ShortNames, Categories: e.Categories,
	}
	if e.Subresource == "" {
		resource.SingularName = strings.ToLower(e.Kind.Kind)
	}
	if e.Kind.GroupVersion() != e.Resource.GroupVersion() {
		resource.Group, resource.Version = e.Kind.Group, e.Kind.Version
	}
	return resource
}

func addVersion(list *metav1.APIGroupList, version schema.GroupVersion) {
	entry := metav1.GroupVersionForDiscovery{GroupVersion: version.String(), Version: version.Version}
	if len(list.Groups) == 0 || list.Groups[len(list.Groups)-1].Name != version.Group {
		list.Groups = append(list.Groups, metav1.APIGroup{Name: version.Group, PreferredVersion: entry})
	}
	group := &list.Groups[len(list.Groups)-1]
	group.Versions = append(group.Versions, entry)
}

func document(object runtime.Object) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		responsewriters.WriteObjectNegotiated(scheme.Codecs, negotiation.DefaultEndpointRestrictions,
			schema.GroupVersion{Version: "v1"}, w, req, http.StatusOK, object.DeepCopyObject(), false)
	})
}
