package registry

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/admission/chain"
	"coracle/controlplane/api/scheme"
	"coracle/controlplane/view"
)

// A sender puts a controller's writes to the admission chain, as the handlers do a client's.
type sender struct {
	*resource
	user user.Info
}

func (r *resource) sender(ctx context.Context, manager string, object view.Object) (context.Context, sender) {
	ctx, as := chain.AsController(ctx, manager, object)
	return ctx, sender{r, as}
}

func optionsKind(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: kind}
}

func (s sender) asks(operation admission.Operation, about metav1.Object, object, old, options runtime.Object) admission.Attributes {
	version := s.kind.GroupVersion
	return admission.NewAttributesRecord(object, old, version.WithKind(s.kind.Name), about.GetNamespace(), about.GetName(),
		version.WithResource(s.kind.Resource), "", operation, options, false, s.user)
}

// mutate shows webhooks a defaulted object, which is what they get from a client.
func (s sender) mutate(ctx context.Context, asked admission.Attributes) error {
	if !s.registry.Admission.Mutates() {
		return nil
	}
	s.kind.Default(asked.GetObject())
	return s.registry.Admission.Admit(ctx, asked, scheme.ForAdmission)
}

func (s sender) create(ctx context.Context, object runtime.Object) (runtime.Object, error) {
	options := &metav1.CreateOptions{TypeMeta: optionsKind("CreateOptions")}
	asked := s.asks(admission.Create, object.(metav1.Object), object, nil, options)
	if err := s.mutate(ctx, asked); err != nil {
		return nil, err
	}
	return s.Create(ctx, object, rest.AdmissionToValidateObjectFunc(s.registry.Admission, asked, scheme.ForAdmission), options)
}

func (s sender) update(ctx context.Context, changed view.Object, own rest.TransformFunc) (runtime.Object, error) {
	options := &metav1.UpdateOptions{TypeMeta: optionsKind("UpdateOptions")}
	update := rest.DefaultUpdatedObjectInfo(changed.(runtime.Object), own, func(ctx context.Context, object, old runtime.Object) (runtime.Object, error) {
		if old.(metav1.Object).GetUID() == "" {
			return object, nil // it has gone, which the store will say
		}
		return object, s.mutate(ctx, s.asks(admission.Update, changed, object, old, options))
	})
	validate := rest.AdmissionToValidateObjectUpdateFunc(s.registry.Admission, s.asks(admission.Update, changed, nil, nil, options), scheme.ForAdmission)
	validateNew := rest.AdmissionToValidateObjectFunc(s.registry.Admission,
		s.asks(admission.Create, changed, nil, nil, &metav1.CreateOptions{TypeMeta: optionsKind("CreateOptions")}), scheme.ForAdmission)
	stored, _, err := s.Update(ctx, changed.GetName(), update, validateNew, validate, false, options)
	return stored, err
}

func (s sender) delete(ctx context.Context, object view.Object, options *metav1.DeleteOptions) (runtime.Object, error) {
	options.TypeMeta = optionsKind("DeleteOptions")
	validate := rest.AdmissionToValidateObjectDeleteFunc(s.registry.Admission, s.asks(admission.Delete, object, nil, nil, options), scheme.ForAdmission)
	stored, _, err := s.Delete(ctx, object.GetName(), validate, options)
	return stored, err
}
