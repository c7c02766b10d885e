// Package discovery tells clients which groups, versions and resources are served,
// in the aggregated form and in the older one of a document for each version.
package discovery

import (
	"cmp"
	"maps"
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

// A Version is one version of a group, with its resources.
type Version struct {
	schema.GroupVersion
	Resources []metav1.APIResource
	// Clients resolve a name that several groups have to the one of the highest priority.
	GroupPriority, Priority int32
	// Stale marks a version whose server does not answer.
	Stale bool
}

// Describe returns the versions of the endpoints, in no order.
func Describe(endpoints []endpoint.Endpoint, groupPriority, priority int32) map[schema.GroupVersion]Version {
	versions := map[schema.GroupVersion]Version{}
	byName := func(a, b endpoint.Endpoint) int { return cmp.Compare(a.Name(), b.Name()) }
	for _, e := range slices.SortedFunc(slices.Values(endpoints), byName) {
		served := e.Resource.GroupVersion()
		versions[served] = Version{served, append(versions[served].Resources, describe(e)), groupPriority, priority, false}
	}
	return versions
}

// Install adds /api, /apis, the documents below them, and at / an index of those and
// of the other paths. Address is the server's host and port.
func Install(mux *http.ServeMux, versions map[schema.GroupVersion]Version, address string, otherPaths ...string) {
	index := metav1.RootPaths{Paths: otherPaths}
	serve := func(path string, handler http.Handler) {
		mux.Handle("GET "+path, handler)
		mux.Handle("GET "+path+"/{$}", handler)
		index.Paths = append(index.Paths, path)
	}
	core, named := aggregated.NewResourceManager("api"), aggregated.NewResourceManager("apis")
	groups := &metav1.APIGroupList{}
	for _, v := range inOrder(versions) {
		serve(endpoint.Root(v.GroupVersion), document(&metav1.APIResourceList{GroupVersion: v.String(), APIResources: v.Resources}))
		if v.Group == "" {
			core.AddGroupVersion("", v.aggregated())
			continue
		}
		named.AddGroupVersion(v.Group, v.aggregated())
		named.SetGroupVersionPriority(metav1.GroupVersion(v.GroupVersion), int(v.GroupPriority), int(v.Priority))
		addVersion(groups, v.GroupVersion)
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
}

// aggregated marks as stale a list that contradicts itself, which only another server's can.
func (v Version) aggregated() apidiscoveryv2.APIVersionDiscovery {
	described, err := apiendpoints.ConvertGroupVersionIntoToDiscovery(v.Resources)
	if err != nil || v.Stale {
		return apidiscoveryv2.APIVersionDiscovery{Version: v.Version, Freshness: apidiscoveryv2.DiscoveryFreshnessStale}
	}
	return apidiscoveryv2.APIVersionDiscovery{Version: v.Version, Resources: described, Freshness: apidiscoveryv2.DiscoveryFreshnessCurrent}
}

// inOrder sorts by group, and each group's preferred version first. A group has the highest priority of its versions.
func inOrder(versions map[schema.GroupVersion]Version) []Version {
	rank := map[string]int32{}
	for _, v := range versions {
		rank[v.Group] = max(rank[v.Group], v.GroupPriority)
	}
	return slices.SortedFunc(maps.Values(versions), func(a, b Version) int {
		return cmp.Or(cmp.Compare(rank[b.Group], rank[a.Group]), cmp.Compare(a.Group, b.Group),
			cmp.Compare(b.Priority, a.Priority), version.CompareKubeAwareVersionStrings(b.Version, a.Version))
	})
}

func describe(e endpoint.Endpoint) metav1.APIResource {
	resource := metav1.APIResource{
		Name: e.Name(), Kind: e.Kind.Kind, Namespaced: e.Namespaced,
		Verbs: e.Verbs, ShortNames: e.ShortNames, Categories: e.Categories,
	}
	if e.Subresource == "" {
		resource.SingularName = cmp.Or(e.Singular, strings.ToLower(e.Kind.Kind))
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
