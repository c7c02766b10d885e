package chain

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"

	"coracle/controlplane/admission/policies"
	"coracle/controlplane/kinds"
	"coracle/controlplane/view"
)

// A namespaceClient answers from the view the one request that the library's matchers make.
type namespaceClient struct {
	kubernetes.Interface
	view *view.View
}

type coreGroup struct {
	coreclient.CoreV1Interface
	view *view.View
}

type namespaces struct {
	coreclient.NamespaceInterface
	view *view.View
}

func (c namespaceClient) CoreV1() coreclient.CoreV1Interface  { return coreGroup{view: c.view} }
func (g coreGroup) Namespaces() coreclient.NamespaceInterface { return namespaces{view: g.view} }

func (n namespaces) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.Namespace, error) {
	if namespace := view.Lookup[*corev1.Namespace](n.view, "", name); namespace != nil {
		return namespace, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("namespaces"), name)
}

// params reads the objects of a built-in kind from the view.
func (c *Chain) params(named schema.GroupVersionKind) *policies.ParamKind {
	for _, kind := range kinds.All() {
		if kind.GroupVersion.WithKind(kind.Name) == named {
			return &policies.ParamKind{Namespaced: kind.Namespaced, List: func(context.Context) (objects []runtime.Object, _ error) {
				c.config.View.Read(func(r *view.Reader) {
					for _, object := range r.OfKind(kind.Name, "") {
						objects = append(objects, object.(runtime.Object))
					}
				})
				return objects, nil
			}}
		}
	}
	return c.config.CustomParams(named)
}
