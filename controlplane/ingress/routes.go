package ingress

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
	"coracle/proto"
)

// maxPath bounds what a pattern costs each request.
const maxPath = 1024

// Route is a route of an Ingress, with the Service that it names, if any.
type Route struct {
	*proto.IngressRoute
	ServiceName string
}

// Reading is what an Ingress means by itself.
type Reading struct {
	Routes   []Route
	Problems []Problem
	settings
}

// Read takes any Ingress, valid or not.
func Read(ingress *networkingv1.Ingress) (reading Reading) {
	reading.settings, reading.Problems = readSettings(ingress)
	add := func(at *field.Path, route *proto.IngressRoute, backend *networkingv1.IngressBackend) {
		reading.Routes = append(reading.Routes, reading.leadTo(at, route, ingress.Namespace, backend))
	}
	hosts := []string{""}
	for i, rule := range ingress.Spec.Rules {
		hosts = append(hosts, rule.Host)
		for j, path := range ptr.Deref(rule.HTTP, networkingv1.HTTPIngressRuleValue{}).Paths {
			at := field.NewPath("spec", "rules").Index(i).Child("http", "paths").Index(j)
			add(at.Child("backend"), reading.match(at.Child("path"), rule.Host, &path), &path.Backend)
		}
	}
	if backend := ingress.Spec.DefaultBackend; backend != nil {
		slices.Sort(hosts)
		for _, host := range slices.Compact(hosts) {
			add(field.NewPath("spec", "defaultBackend"), &proto.IngressRoute{Host: host, Match: proto.IngressRoute_MATCH_DEFAULT}, backend)
		}
	}
	reading.Closed = slices.ContainsFunc(reading.Problems, func(p Problem) bool { return p.Closes })
	reading.Problems = slices.CompactFunc(reading.Problems, func(a, b Problem) bool { return a.String() == b.String() })
	return reading
}

// match follows ingress-nginx, where a rewrite makes patterns of paths. One that does not look like a pattern keeps its type.
func (reading *Reading) match(at *field.Path, host string, path *networkingv1.HTTPIngressPath) *proto.IngressRoute {
	route := &proto.IngressRoute{Host: host, Path: path.Path}
	if reading.rewrite != path.Path {
		route.Rewrite = reading.rewrite
	}
	switch pathType := ptr.Deref(path.PathType, ""); {
	case pathType == networkingv1.PathTypeExact:
		route.Match = proto.IngressRoute_MATCH_EXACT
	case (reading.patterns || reading.rewrite != "") && strings.ContainsAny(path.Path, `\+*?()|[]{}^$`):
		route.Match = proto.IngressRoute_MATCH_PATTERN
		if len(path.Path) > maxPath {
			reading.Problems = append(reading.Problems, Problem{at, fmt.Sprintf("a pattern may have %d bytes; split it into several paths", maxPath), true})
		} else if _, err := regexp.Compile(path.Path); err != nil {
			reading.Problems = append(reading.Problems, Problem{at, err.Error() + "; write it in Go's syntax, which has no look-around", true})
		}
	case pathType == networkingv1.PathTypePrefix:
		route.Match, route.Path = proto.IngressRoute_MATCH_SEGMENTS, strings.TrimSuffix(path.Path, "/")
	default:
		route.Match = proto.IngressRoute_MATCH_PREFIX
	}
	if route.Match != proto.IngressRoute_MATCH_PATTERN && route.Match != proto.IngressRoute_MATCH_EXACT && strings.Contains(path.Path, "*") {
		reading.Problems = append(reading.Problems, Problem{at, "a * here matches only itself; drop it, or set " + nginxPrefix + "use-regex", false})
	}
	return route
}

func (reading *Reading) leadTo(at *field.Path, route *proto.IngressRoute, namespace string, backend *networkingv1.IngressBackend) Route {
	service := backend.Service
	if service == nil {
		reading.Problems = append(reading.Problems, Problem{at.Child("resource"), "the built-in Ingress leads only to Services, and answers 503 here", false})
		return Route{IngressRoute: route}
	}
	route.Service, route.Port, route.PortName = view.KeyFor[*corev1.Service](namespace, service.Name).String(), service.Port.Number, service.Port.Name
	route.Tls, route.Http2 = strings.HasSuffix(reading.protocol, "S"), strings.HasPrefix(reading.protocol, "GRPC")
	return Route{route, service.Name}
}

// PortIn returns the Service's TCP port that the route names, or nil.
func (route Route) PortIn(service *corev1.Service) *corev1.ServicePort {
	for i, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP && (port.Port == route.Port || route.PortName != "" && port.Name == route.PortName) {
			return &service.Spec.Ports[i]
		}
	}
	return nil
}
