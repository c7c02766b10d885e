package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"coracle/controlplane/api/scheme"
	"coracle/controlplane/kinds"
)

// A strategy presents one set of a kind's rules to the generic store.
type strategy struct {
	runtime.ObjectTyper
	names.NameGenerator
	kind            *kinds.Kind
	rules           kinds.Rules
	createdByUpdate bool
}

func newStrategy(kind *kinds.Kind, rules kinds.Rules) strategy {
	return strategy{scheme.Scheme, names.SimpleNameGenerator, kind, rules, kind.CreatedByUpdate}
}

func (s strategy) NamespaceScoped() bool                    { return s.kind.Namespaced }
func (s strategy) AllowCreateOnUpdate(context.Context) bool { return s.createdByUpdate }
func (s strategy) Canonicalize(runtime.Object)              {}

func (s strategy) AllowUnconditionalUpdate(context.Context) bool {
	return !s.kind.NeedsResourceVersion
}

func (s strategy) PrepareForCreate(_ context.Context, object runtime.Object) {
	s.rules.Prepare(object, nil)
}

func (s strategy) PrepareForUpdate(_ context.Context, object, old runtime.Object) {
	// Conversions leave these set or not, which must not make a write look like a change.
	object.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	old.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
	s.rules.Prepare(object, old)
}

func (s strategy) Validate(_ context.Context, object runtime.Object) field.ErrorList {
	return s.rules.Validate(object, nil)
}

func (s strategy) ValidateUpdate(_ context.Context, object, old runtime.Object) field.ErrorList {
	return s.rules.Validate(object, old)
}

func (s strategy) WarningsOnCreate(ctx context.Context, object runtime.Object) []string {
	return s.WarningsOnUpdate(ctx, object, nil)
}

func (s strategy) WarningsOnUpdate(ctx context.Context, object, old runtime.Object) []string {
	if !fromHTTP(ctx) {
		return nil
	}
	return s.rules.Warnings(object, old)
}

func (s strategy) CheckGracefulDelete(_ context.Context, object runtime.Object, options *metav1.DeleteOptions) bool {
	if s.kind.GracePeriod == nil {
		return false
	}
	options.GracePeriodSeconds = new(s.kind.GracePeriod(object, options.GracePeriodSeconds))
	return true
}

func (s strategy) DefaultGarbageCollectionPolicy(ctx context.Context) rest.GarbageCollectionPolicy {
	switch {
	case s.kind.Name == "Event":
		return rest.Unsupported
	case s.kind.OrphansByDefault && fromHTTP(ctx):
		return rest.OrphanDependents
	}
	return rest.DeleteDependents
}
