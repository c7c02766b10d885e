package custom

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/admission/policies"
	"coracle/controlplane/view"
)

// Params lets an admission policy take its parameters from a custom kind. It returns nil if none is served.
func (r *Resources) Params(kind schema.GroupVersionKind) *policies.ParamKind {
	var definitions []*definition
	r.View.Read(func(reader *view.Reader) { definitions = view.All[*definition](reader) })
	for _, crd := range definitions {
		if crd.Spec.Group != kind.Group || crd.Status.AcceptedNames.Kind != kind.Kind || !apihelpers.HasServedCRDVersion(crd, kind.Version) {
			continue
		}
		if e := r.current(crd.Name); e != nil {
			return &policies.ParamKind{
				Namespaced: crd.Spec.Scope == apiextensionsv1.NamespaceScoped,
				List:       func(ctx context.Context) ([]runtime.Object, error) { return e.list(ctx, kind.Version) },
			}
		}
	}
	return nil
}

// list reads whole objects, which the view does not hold.
func (e *edition) list(ctx context.Context, version string) ([]runtime.Object, error) {
	plural := e.crd.Spec.Names.Plural
	ctx = request.WithRequestInfo(ctx, &request.RequestInfo{
		IsResourceRequest: true, Verb: "list", APIGroup: e.crd.Spec.Group, APIVersion: version, Resource: plural, Parts: []string{plural},
	})
	answer := httptest.NewRecorder()
	if e.serve(answer, httptest.NewRequestWithContext(ctx, http.MethodGet, "/", nil), version); answer.Code != http.StatusOK {
		return nil, fmt.Errorf("list %s: %s", e.crd.Name, answer.Body)
	}
	list := &unstructured.UnstructuredList{}
	if err := list.UnmarshalJSON(answer.Body.Bytes()); err != nil {
		return nil, err
	}
	return meta.ExtractList(list)
}
