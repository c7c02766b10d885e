package registry

import (
	"context"
	"fmt"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"coracle/controlplane/kinds"
)

// A scaler reads and writes the replica count of a resource's objects as a Scale.
type scaler struct{ parent *resource }

func (scaler) New() runtime.Object { return &autoscalingv1.Scale{} }

func (s scaler) Get(ctx context.Context, name string, options *metav1.GetOptions) (runtime.Object, error) {
	object, err := s.parent.Get(ctx, name, options)
	if err != nil {
		return nil, err
	}
	return s.scaleOf(object), nil
}

func (s scaler) Update(ctx context.Context, name string, update rest.UpdatedObjectInfo, _ rest.ValidateObjectFunc,
	validate rest.ValidateObjectUpdateFunc, _ bool, options *metav1.UpdateOptions,
) (runtime.Object, bool, error) {
	resize := rest.DefaultUpdatedObjectInfo(nil, func(ctx context.Context, _, old runtime.Object) (runtime.Object, error) {
		object := old.DeepCopyObject()
		return object, s.resize(ctx, object, update)
	})
	validateScale := func(ctx context.Context, object, old runtime.Object) error {
		return validate(ctx, s.scaleOf(object), s.scaleOf(old))
	}
	object, _, err := s.parent.Update(ctx, name, resize, rest.ValidateAllObjectFunc, validateScale, false, options)
	if err != nil {
		return nil, false, err
	}
	return s.scaleOf(object), false, nil
}

// resize applies an update of the object's Scale to the object, and hands over the field's ownership.
func (s scaler) resize(ctx context.Context, object runtime.Object, update rest.UpdatedObjectInfo) (err error) {
	kind, meta := s.parent.kind, object.(metav1.Object)
	owners := managedfields.NewScaleHandler(meta.GetManagedFields(), kind.GroupVersion,
		managedfields.ResourcePathMappings{kind.GroupVersion.String(): fieldpath.MakePathOrDie("spec", "replicas")})
	before := s.scaleOf(object)
	if before.ManagedFields, err = owners.ToSubresource(); err != nil {
		return err
	}
	updated, err := update.UpdatedObject(ctx, before)
	if err != nil {
		return err
	}
	scale := updated.(*autoscalingv1.Scale)
	errs := validation.ValidateNonnegativeField(int64(scale.Spec.Replicas), field.NewPath("spec", "replicas"))
	if err := invalid(schema.GroupKind{Group: autoscalingv1.GroupName, Kind: "Scale"}, meta.GetName(), errs); err != nil {
		return err
	}
	if scale.UID != "" && scale.UID != meta.GetUID() {
		return apierrors.NewConflict(s.parent.DefaultQualifiedResource, meta.GetName(),
			fmt.Errorf("the Scale is of UID %s, and the object has UID %s", scale.UID, meta.GetUID()))
	}
	kind.Scale.Set(object, scale.Spec.Replicas)
	meta.SetResourceVersion(scale.ResourceVersion)
	entries, err := owners.ToParent(scale.ManagedFields)
	meta.SetManagedFields(entries)
	return err
}

func (s scaler) scaleOf(object runtime.Object) *autoscalingv1.Scale {
	meta := object.(metav1.Object)
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{
		Namespace: meta.GetNamespace(), Name: meta.GetName(), UID: meta.GetUID(),
		ResourceVersion: meta.GetResourceVersion(), CreationTimestamp: meta.GetCreationTimestamp(),
	}}
	scale.Spec.Replicas, scale.Status.Replicas, scale.Status.Selector = s.parent.kind.Scale.Get(object)
	return scale
}

func (scaler) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	return table{&kinds.Kind{
		Columns: []metav1.TableColumnDefinition{
			{Name: "Name", Type: "string", Format: "name"}, {Name: "Desired", Type: "integer"},
			{Name: "Available", Type: "integer"}, {Name: "Age", Type: "string"},
		},
		Cells: func(object runtime.Object) []any {
			scale := object.(*autoscalingv1.Scale)
			return []any{scale.Name, int64(scale.Spec.Replicas), int64(scale.Status.Replicas), metatable.ConvertToHumanReadableDateType(scale.CreationTimestamp)}
		},
	}}.ConvertToTable(ctx, object, options)
}
