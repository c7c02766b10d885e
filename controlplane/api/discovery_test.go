package api_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/openapi3"
	"k8s.io/kube-openapi/pkg/util/proto"

	"coracle/controlplane/api/endpoint"
	"coracle/internal/must"
)

func TestBothFormsOfDiscoveryListEveryEndpoint(t *testing.T) {
	c := start(t)
	var want []string
	for _, e := range c.api.Endpoints() {
		want = append(want, fmt.Sprint(e.Resource.GroupVersion(), e.Name(), e.Kind.Kind, e.Verbs))
	}
	slices.Sort(want)
	for _, client := range []discovery.DiscoveryInterface{c.Discovery(), c.Discovery().WithLegacy()} {
		groups, lists, err := client.ServerGroupsAndResources()
		must.Do(err)
		var got []string
		for _, list := range lists {
			for _, r := range list.APIResources {
				got = append(got, fmt.Sprint(list.GroupVersion, " "+r.Name, r.Kind, []string(r.Verbs)))
			}
		}
		slices.Sort(got)
		wantEqual(t, "the resources", strings.ReplaceAll(strings.Join(got, "\n"), " ", ""), strings.ReplaceAll(strings.Join(want, "\n"), " ", ""))
		autoscaling := groups[slices.IndexFunc(groups, func(g *metav1.APIGroup) bool { return g.Name == "autoscaling" })]
		wantEqual(t, "the preferred version", autoscaling.PreferredVersion.Version, "v2")
	}
}

func TestOpenAPIDescribesEveryEndpoint(t *testing.T) {
	c := start(t)
	models := must.Get(proto.NewOpenAPIData(must.Get(c.OpenAPISchema())))
	if models.LookupModel("io.k8s.api.apps.v1.Deployment") == nil {
		t.Error("version 2 has no Deployment")
	}
	root, paths := openapi3.NewRoot(c.OpenAPIV3()), map[string]bool{}
	for _, version := range must.Get(root.GroupVersions()) {
		for path := range must.Get(root.GVSpec(version)).Paths.Paths {
			paths[strings.NewReplacer("/namespaces/{namespace}", "", "/{name}", "").Replace(path)] = true
		}
	}
	for _, e := range c.api.Endpoints() {
		if path := endpoint.Root(e.Resource.GroupVersion()) + "/" + e.Name(); !paths[path] {
			t.Errorf("version 3 lacks %s; run go generate", path)
		}
	}
}

func TestEveryListHasATable(t *testing.T) {
	c := start(t)
	for _, e := range c.api.Endpoints() {
		if slices.Contains(e.Verbs, "list") {
			body := must.Get(c.RESTClient().Get().AbsPath(endpoint.Root(e.Resource.GroupVersion()), e.Name()).
				SetHeader("Accept", "application/json;as=Table;v=v1;g=meta.k8s.io").DoRaw(t.Context()))
			if !strings.Contains(string(body), `"columnDefinitions":[{`) {
				t.Errorf("%s has no table: %s", e.Resource, body)
			}
		}
	}
}

func TestPathsAndMethods(t *testing.T) {
	c := start(t)
	client := c.http()
	for request, want := range map[string]int{
		"GET /": 200,
		"GET /api/v1/pods?watch=1&resourceVersion=x":      400,
		"GET /api/v1/endpoints":                           200,
		"GET /readyz":                                     200,
		"GET /apis/apps":                                  200,
		"GET /api/v1/namespaces/default/status":           200,
		"GET /nowhere":                                    404,
		"GET /apis/extensions/v1beta1/deployments":        404,
		"GET /openapi/v3/apis/nothing/v1":                 404,
		"GET /api/v1/services/kubernetes":                 404,
		"GET /api/v1/namespaces/default/nodes":            404,
		"GET /api/v1/namespaces/default/pods/a/status/b":  404,
		"POST /api/v1/pods":                               405,
		"POST /api/v1/namespaces/default/pods/a":          405,
		"PUT /api/v1/namespaces/default/pods":             405,
		"DELETE /api/v1/pods":                             405,
		"DELETE /api/v1/namespaces":                       405,
		"DELETE /api/v1/namespaces/default/pods/a/status": 405,
	} {
		method, path, _ := strings.Cut(request, " ")
		response := must.Get(client.Do(must.Get(http.NewRequestWithContext(t.Context(), method, c.url+path, nil))))
		response.Body.Close()
		wantEqual(t, request, response.StatusCode, want)
		wantEqual(t, "a warning on "+request, len(response.Header["Warning"]) > 0, path == "/api/v1/endpoints")
	}
}
