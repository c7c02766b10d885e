// Package registry stores the objects of every kind. A write from HTTP and one from
// a controller take the same way through it: defaults, mutating admission,
// allocation, validation, validating admission, store.
package registry

import (
	"context"
	"fmt"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"coracle/controlplane/admission/chain"
	"coracle/controlplane/api/allocation"
	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/kinds"
	"coracle/controlplane/store"
	"coracle/controlplane/view"
)

// Config is what a registry works with.
type Config struct {
	Store *store.Store
	// View must be fed from Store.
	View     *view.View
	Services allocation.Range
	Schemas  managedfields.TypeConverter
	// Admission is for controllers' writes. The handlers call it for clients'.
	Admission *chain.Chain
	// Guard may refuse a write for who sends it. Old is nil on creation.
	Guard func(ctx context.Context, object, old runtime.Object) error
}

// Registry holds a resource for each kind.
type Registry struct {
	Config
	resources map[string]*resource // by kind
	endpoints []endpoint.Endpoint

	// creating is shared from the end of a write's admission to its commit, and held alone while a
	// namespace turns Terminating, so that nothing lands in one after it was emptied.
	creating sync.RWMutex
	// allocating guards allocated, the Services that have their addresses and are not stored yet.
	allocating sync.Mutex
	allocated  map[*corev1.Service]struct{}
	// evicting spares concurrent evictions from losing races to each other.
	evicting sync.Mutex
}

// New returns a registry of every kind.
func New(config Config) (*Registry, error) {
	r := &Registry{Config: config, resources: map[string]*resource{}, allocated: map[*corev1.Service]struct{}{}}
	for _, kind := range kinds.All() {
		if err := r.add(kind); err != nil {
			return nil, fmt.Errorf("register %s: %w", kind.Resource, err)
		}
	}
	r.endpoints = append(r.endpoints, r.podActions()...)
	r.endpoints = append(r.endpoints, otherVersions(r.endpoints)...)
	return r, nil
}

// Endpoints returns every resource and subresource, in each version that is served.
func (r *Registry) Endpoints() []endpoint.Endpoint { return r.endpoints }

// CatchUp returns once the view holds every write that was acknowledged before the call.
func (r *Registry) CatchUp(ctx context.Context) error { return r.View.WaitFor(ctx, r.Store.Revision()) }
