package registry

import (
	"context"
	"maps"
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/admission"
	"coracle/controlplane/view"
)

// admit completes or refuses a write to the object itself. Old is nil on creation.
func (r *resource) admit(ctx context.Context, object, old runtime.Object) error {
	admission.Release(ctx)
	r.kind.Default(object)
	if r.admitByView(object, old) != nil {
		// What the write needs may be stored, but not in the view yet.
		if err := r.registry.CatchUp(ctx); err != nil {
			return err
		}
		if err := r.admitByView(object, old); err != nil {
			return err
		}
	}
	switch object := object.(type) {
	case *corev1.Service:
		before, _ := old.(*corev1.Service)
		return r.registry.allocate(ctx, object, before)
	case *certificatesv1.CertificateSigningRequest:
		recordRequester(ctx, &object.Spec)
	}
	return r.registry.Guard(ctx, object, old)
}

func (r *resource) admitByView(object, old runtime.Object) (err error) {
	r.registry.View.Read(func(reader *view.Reader) {
		if old == nil {
			err = admission.Create(reader, r.DefaultQualifiedResource, object.(view.Object))
		} else {
			err = admission.Update(reader, r.DefaultQualifiedResource, object.(view.Object), old.(view.Object))
		}
	})
	return err
}

// allocate sets a Service's address and node ports aside until its write ends.
func (r *Registry) allocate(ctx context.Context, service, old *corev1.Service) error {
	r.allocating.Lock()
	defer r.allocating.Unlock()
	if err := r.CatchUp(ctx); err != nil {
		return err
	}
	var errs field.ErrorList
	r.View.Read(func(reader *view.Reader) {
		errs = r.Services.Assign(service, old, reader, slices.Collect(maps.Keys(r.allocated))...)
	})
	held := service.DeepCopy()
	r.allocated[held] = struct{}{}
	admission.Hold(ctx, func() {
		r.allocating.Lock()
		defer r.allocating.Unlock()
		delete(r.allocated, held)
	})
	return invalid(schema.GroupKind{Kind: "Service"}, service.Name, errs)
}

// recordRequester replaces whatever a signing request claims about who sent it.
func recordRequester(ctx context.Context, spec *certificatesv1.CertificateSigningRequestSpec) {
	if sender, known := request.UserFrom(ctx); known {
		spec.Username, spec.UID, spec.Groups = sender.GetName(), sender.GetUID(), sender.GetGroups()
		spec.Extra = map[string]certificatesv1.ExtraValue{}
		for key, values := range sender.GetExtra() {
			spec.Extra[key] = values
		}
	}
}

// thenEnter follows a creation's validation, which may wait for webhooks, with keeping its namespace open until it is stored.
func (r *resource) thenEnter(validate rest.ValidateObjectFunc) rest.ValidateObjectFunc {
	return func(ctx context.Context, object runtime.Object) (err error) {
		if err := validate(ctx, object); err != nil || !r.kind.Namespaced {
			return err
		}
		r.registry.creating.RLock()
		admission.Hold(ctx, r.registry.creating.RUnlock)
		r.registry.View.Read(func(reader *view.Reader) {
			err = admission.ToNamespace(reader, r.DefaultQualifiedResource, object.(view.Object))
		})
		return err
	}
}

// thenDelete adds the built-in check of a deletion to validate.
func (r *resource) thenDelete(validate rest.ValidateObjectFunc) rest.ValidateObjectFunc {
	return func(ctx context.Context, object runtime.Object) error {
		if err := admission.Delete(r.DefaultQualifiedResource, object.(view.Object).GetName()); err != nil {
			return err
		}
		return validate(ctx, object)
	}
}
