package scheme

import (
	"reflect"
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
)

// ForAdmission is how webhooks and policies get an object in the version that they ask for.
var ForAdmission = &admission.RuntimeObjectInterfaces{
	ObjectCreater: Scheme, ObjectTyper: Scheme, ObjectDefaulter: Scheme,
	ObjectConvertor: copying{Scheme}, EquivalentResourceMapper: equivalents{},
}

// copying also converts a type to itself. The library expects an internal type on one side, and there is none.
type copying struct{ *runtime.Scheme }

func (c copying) Convert(in, out, context any) error {
	if reflect.TypeOf(in) != reflect.TypeOf(out) {
		return c.Scheme.Convert(in, out, context)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(in).Elem())
	return nil
}

// equivalents knows the resources that are served in two versions.
type equivalents struct{}

func twinsOf(resource schema.GroupVersionResource) (kind string, twins []schema.GroupVersionResource) {
	switch name := resource.Resource; name {
	case "events":
		kind, twins = "Event", append(twins, corev1.SchemeGroupVersion.WithResource(name), eventsv1.SchemeGroupVersion.WithResource(name))
	case "horizontalpodautoscalers":
		kind, twins = "HorizontalPodAutoscaler", append(twins, autoscalingv2.SchemeGroupVersion.WithResource(name), autoscalingv1.SchemeGroupVersion.WithResource(name))
	}
	if !slices.Contains(twins, resource) {
		return "", nil
	}
	return kind, twins
}

func (equivalents) EquivalentResourcesFor(resource schema.GroupVersionResource, _ string) []schema.GroupVersionResource {
	_, twins := twinsOf(resource)
	return twins
}

func (equivalents) KindFor(resource schema.GroupVersionResource, _ string) schema.GroupVersionKind {
	kind, _ := twinsOf(resource)
	return resource.GroupVersion().WithKind(kind)
}
