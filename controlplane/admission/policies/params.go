package policies

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/client-go/tools/cache"
)

// Params finds the kind of a policy's parameters. It returns nil for one that is not served.
type Params func(schema.GroupVersionKind) *ParamKind

// ParamKind is a kind whose objects can be parameters.
type ParamKind struct {
	Namespaced bool
	List       func(context.Context) ([]runtime.Object, error)
}

// attach gives a policy its parameters for one write. They are listed only if it matches.
func (find Params) attach(ctx context.Context, hook *validating.PolicyHook) {
	named := hook.Policy.Spec.ParamKind
	if named == nil {
		return
	}
	kind := find(schema.FromAPIVersionAndKind(named.APIVersion, named.Kind))
	if kind == nil {
		hook.ConfigurationError = fmt.Errorf("failed to find resource referenced by paramKind: '%s, Kind=%s'", named.APIVersion, named.Kind)
		return
	}
	if hook.ParamScope = meta.RESTScopeRoot; kind.Namespaced {
		hook.ParamScope = meta.RESTScopeNamespace
	}
	hook.ParamInformer = listed{load: sync.OnceValues(func() (cache.Indexer, error) {
		objects, err := kind.List(ctx)
		indexer := newIndexer()
		for _, object := range objects {
			err = errors.Join(err, indexer.Add(object))
		}
		return indexer, err
	})}
}

func newIndexer() cache.Indexer {
	return cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
}

// listed presents one list as the informer that the dispatcher wants. Of the embedded interface, that calls only HasSynced.
type listed struct {
	cache.SharedIndexInformer
	load func() (cache.Indexer, error)
}

func (l listed) Informer() cache.SharedIndexInformer { return l }

func (l listed) HasSynced() bool {
	_, err := l.load()
	return err == nil
}

func (l listed) Lister() cache.GenericLister {
	indexer, _ := l.load()
	return cache.NewGenericLister(indexer, schema.GroupResource{})
}
