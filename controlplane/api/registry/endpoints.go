package registry

import (
	"slices"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/scheme"
	"coracle/controlplane/kinds"
)

var (
	resourceVerbs    = []string{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"}
	subresourceVerbs = []string{"get", "patch", "update"}
	// unwritten maps a subresource to the field that writes through it leave alone.
	unwritten = map[string]string{"status": "spec", "finalize": "status", "ephemeralcontainers": "status", "approval": "spec"}
)

// add makes a kind's resource and declares its endpoints.
func (r *Registry) add(kind *kinds.Kind) error {
	res, err := r.newResource(kind)
	if err != nil {
		return err
	}
	r.resources[kind.Name] = res
	base := endpoint.Endpoint{
		Resource: kind.GroupVersion.WithResource(kind.Resource), Kind: kind.GroupVersion.WithKind(kind.Name),
		Namespaced: kind.Namespaced, Verbs: subresourceVerbs,
	}
	main := base
	main.ShortNames, main.Categories, main.Verbs, main.Storage = kind.ShortNames, kind.Categories, resourceVerbs, res
	if _, hasStatus := kind.Subresources["status"]; hasStatus {
		main.Unwritten = "status"
	}
	main.Warning = kind.Deprecation
	if kind.DeletedOneByOne {
		main.Verbs = slices.DeleteFunc(slices.Clone(main.Verbs), func(verb string) bool { return verb == "deletecollection" })
	}
	writable := []endpoint.Endpoint{main}
	for name, rules := range kind.Subresources {
		sub := base
		sub.Subresource, sub.Unwritten, sub.Storage = name, unwritten[name], res.subresource(rules)
		writable = append(writable, sub)
	}
	for _, e := range writable {
		fields, err := e.FieldManager(r.Schemas)
		if err != nil {
			return err
		}
		res.ways[e.Subresource] = way{e.Storage.(rest.Updater), fields}
	}
	r.endpoints = append(r.endpoints, writable...)
	if kind.Scale != nil {
		base.Subresource, base.Kind, base.Storage = "scale", autoscalingv1.SchemeGroupVersion.WithKind("Scale"), scaler{res}
		r.endpoints = append(r.endpoints, base)
	}
	return nil
}

// otherVersions returns the endpoints that serve a stored kind through a conversion.
func otherVersions(stored []endpoint.Endpoint) (converted []endpoint.Endpoint) {
	for _, e := range stored {
		var served schema.GroupVersion
		switch e.Resource {
		case corev1.SchemeGroupVersion.WithResource("events"):
			served, e.Hub = eventsv1.SchemeGroupVersion, scheme.EventsHub
		case autoscalingv2.SchemeGroupVersion.WithResource("horizontalpodautoscalers"):
			served, e.Hub = autoscalingv1.SchemeGroupVersion, autoscalingv2.SchemeGroupVersion
		default:
			continue
		}
		e.Resource, e.Kind = served.WithResource(e.Resource.Resource), served.WithKind(e.Kind.Kind)
		converted = append(converted, e)
	}
	return converted
}
