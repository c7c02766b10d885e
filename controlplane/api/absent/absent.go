// Package absent serves a kind that Coracle does not have as one of which there are no
// objects. `kubectl apply --prune` lists Ingresses, and prunes nothing if it cannot.
package absent

import (
	"context"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/api/endpoint"
)

var (
	resource = networkingv1.SchemeGroupVersion.WithResource("ingresses")
	kind     = networkingv1.SchemeGroupVersion.WithKind("Ingress")
)

// Ingresses returns an endpoint whose list is empty, and which refuses every new object.
func Ingresses() endpoint.Endpoint {
	return endpoint.Endpoint{
		Resource: resource, Kind: kind, Namespaced: true, ShortNames: []string{"ing"}, Verbs: []string{"create", "get", "list"},
		Storage: none{rest.NewDefaultTableConvertor(resource.GroupResource())},
	}
}

type none struct{ rest.TableConvertor }

func (none) New() runtime.Object     { return &networkingv1.Ingress{} }
func (none) NewList() runtime.Object { return &networkingv1.IngressList{} }

func (n none) List(context.Context, *metainternalversion.ListOptions) (runtime.Object, error) {
	return n.NewList(), nil
}

func (none) Get(_ context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	return nil, apierrors.NewNotFound(resource.GroupResource(), name)
}

func (none) Create(_ context.Context, object runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	return nil, apierrors.NewInvalid(kind.GroupKind(), object.(metav1.Object).GetName(), field.ErrorList{
		field.Forbidden(field.NewPath("kind"), "Coracle does not serve Ingresses; expose the Service as a LoadBalancer or a NodePort"),
	})
}
