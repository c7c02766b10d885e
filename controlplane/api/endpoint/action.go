package endpoint

import (
	"context"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/api/scheme"
)

// Action answers a POST of a T that is not itself stored, such as an eviction or a
// review. Name is that in the path, or else that in the body.
type Action[T runtime.Object] func(ctx context.Context, name string, body T, options *metav1.CreateOptions) (runtime.Object, error)

// ForAction returns the endpoint that posts to act.
func ForAction[T runtime.Object](resource schema.GroupVersionResource, subresource string, namespaced bool, act Action[T]) Endpoint {
	known, _, err := scheme.Scheme.ObjectKinds(act.New())
	if err != nil {
		panic(err)
	}
	return Endpoint{Resource: resource, Subresource: subresource, Kind: known[0], Namespaced: namespaced, Verbs: []string{"create"}, Storage: act}
}

// New returns an empty T.
func (Action[T]) New() runtime.Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(runtime.Object)
}

// Create implements rest.NamedCreater.
func (act Action[T]) Create(ctx context.Context, name string, body runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	if err := validate(ctx, body); err != nil {
		return nil, err
	}
	return act(ctx, name, body.(T), options)
}

// unnamed lets an Action take posts to a collection.
type unnamed struct{ rest.NamedCreater }

func (u unnamed) Create(ctx context.Context, body runtime.Object, validate rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	return u.NamedCreater.Create(ctx, body.(metav1.Object).GetName(), body, validate, options)
}
