package validation

import (
	"fmt"
	"net/netip"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"coracle/controlplane/ingress"
)

// Ingress checks an Ingress, and refuses one of the built-in class that is not safe to serve.
func Ingress(object, old *networkingv1.Ingress) (errs field.ErrorList) {
	top, spec := root(&errs), &object.Spec
	p := top.at("spec")
	p.invalidIf(len(spec.Rules) == 0 && spec.DefaultBackend == nil, spec.Rules, "either `defaultBackend` or `rules` must be specified")
	ifSet(p.at("defaultBackend"), spec.DefaultBackend, ingressBackend)
	each(p.at("rules"), spec.Rules, ingressRule)
	each(p.at("tls"), spec.TLS, func(p place, tls *networkingv1.IngressTLS) {
		each(p.at("hosts"), tls.Hosts, func(p place, host *string) { p.is(*host, hostPattern) })
		p.at("secretName").mayBe(tls.SecretName, dnsName)
	})
	ifSet(p.at("ingressClassName"), spec.IngressClassName, func(p place, name *string) {
		p.is(*name, dnsName)
		annotation, annotated := object.Annotations[ingress.ClassAnnotation]
		top.at("annotations", ingress.ClassAnnotation).invalidIf(old == nil && annotated && annotation != *name,
			annotation, "must match `ingressClassName` when both are specified")
	})
	builtinProblems(top, object, true)
	return errs
}

// builtinProblems records either those that close the Ingress or the others. For another class of ours, only events tell of them.
func builtinProblems(p place, object *networkingv1.Ingress, closing bool) {
	if ingress.ClassName(object) != ingress.BuiltinName {
		return
	}
	for _, problem := range ingress.Read(object).Problems {
		if problem.Closes == closing {
			p.add(field.Forbidden(problem.Field, problem.Why))
		}
	}
}

func ingressWarnings(top place, object *networkingv1.Ingress) {
	_, annotated := object.Annotations[ingress.ClassAnnotation]
	top.at("metadata").warnIf(annotated && object.Spec.IngressClassName == nil,
		fmt.Sprintf("annotation %q is deprecated, please use 'spec.ingressClassName' instead", ingress.ClassAnnotation))
	builtinProblems(top, object, false)
}

func hostPattern(host string) []string {
	if strings.Contains(host, "*") {
		return forms.IsWildcardDNS1123Subdomain(host)
	}
	return dnsName(host)
}

func (p place) notAnAddress(host string) {
	_, err := netip.ParseAddr(host)
	p.invalidIf(err == nil, host, "must be a DNS name, not an IP address")
}

func ingressRule(p place, rule *networkingv1.IngressRule) {
	p.at("host").notAnAddress(rule.Host)
	p.at("host").mayBe(rule.Host, hostPattern)
	ifSet(p.at("http", "paths"), rule.HTTP, func(p place, http *networkingv1.HTTPIngressRuleValue) {
		p.requiredIf(len(http.Paths) == 0, "")
		each(p, http.Paths, ingressPath)
	})
}

func ingressPath(p place, path *networkingv1.HTTPIngressPath) {
	if path.PathType == nil {
		p.at("pathType").required("pathType must be specified")
		return
	}
	oneOf(p.at("pathType"), *path.PathType, networkingv1.PathTypeExact, networkingv1.PathTypeImplementationSpecific, networkingv1.PathTypePrefix)
	at, text, loose := p.at("path"), path.Path, *path.PathType == networkingv1.PathTypeImplementationSpecific
	at.invalidIf(!strings.HasPrefix(text, "/") && (text != "" || !loose), text, "must be an absolute path")
	if !loose {
		for _, part := range []string{"//", "/./", "/../", "%2f", "%2F"} {
			at.invalidIf(strings.Contains(text, part), text, "must not contain '"+part+"'")
		}
		for _, end := range []string{"/..", "/."} {
			at.invalidIf(strings.HasSuffix(text, end), text, "cannot end with '"+end+"'")
		}
	}
	ingressBackend(p.at("backend"), &path.Backend)
}

func ingressBackend(p place, backend *networkingv1.IngressBackend) {
	switch service, resource := backend.Service, backend.Resource; {
	case service != nil && resource != nil:
		p.invalid("", "cannot set both resource and service backends")
	case resource != nil:
		typedReference(p.at("resource"), resource.APIGroup, resource.Kind, resource.Name)
	case service == nil:
		p.invalid("", "resource or service backend is required")
	default:
		p.at("service", "name").needs(service.Name, forms.IsDNS1035Label)
		switch port := service.Port; {
		case port.Name != "" && port.Number != 0:
			p.invalid("", "cannot set both port name & port number")
		case port.Name != "":
			p.at("service", "port", "name").is(port.Name, forms.IsValidPortName)
		case port.Number != 0:
			p.at("service", "port", "number").port(port.Number)
		default:
			p.required("port name or number is required")
		}
	}
}

func typedReference(p place, group *string, kind, name string) {
	ifSet(p.at("apiGroup"), group, func(p place, group *string) { p.is(*group, dnsName) })
	p.at("kind").needs(kind, content.IsPathSegmentName)
	p.at("name").needs(name, content.IsPathSegmentName)
}

// IngressStatus checks an Ingress's addresses.
func IngressStatus(object, _ *networkingv1.Ingress) (errs field.ErrorList) {
	each(root(&errs).at("status", "loadBalancer", "ingress"), object.Status.LoadBalancer.Ingress, func(p place, point *networkingv1.IngressLoadBalancerIngress) {
		if point.IP != "" {
			p.at("ip").ip(point.IP)
		}
		p.at("hostname").mayBe(point.Hostname, dnsName)
		p.at("hostname").notAnAddress(point.Hostname)
	})
	return errs
}

// IngressClass checks a class's controller and parameters.
func IngressClass(class, old *networkingv1.IngressClass) (errs field.ErrorList) {
	const longestController = 250
	p, controller := root(&errs).at("spec"), class.Spec.Controller
	if len(controller) > longestController {
		p.add(field.TooLong(p.at("controller").path, "", longestController))
	}
	p.add(forms.IsDomainPrefixedPath(p.at("controller").path, controller)...)
	if old != nil {
		p.at("controller").immutable(controller, old.Spec.Controller)
	}
	ifSet(p.at("parameters"), class.Spec.Parameters, func(p place, parameters *networkingv1.IngressClassParametersReference) {
		const cluster, namespaced = networkingv1.IngressClassParametersReferenceScopeCluster, networkingv1.IngressClassParametersReferenceScopeNamespace
		typedReference(p, parameters.APIGroup, parameters.Kind, parameters.Name)
		scope := ptr.Deref(parameters.Scope, "")
		oneOf(p.at("scope"), scope, cluster, namespaced)
		p.at("namespace").requiredIf(scope == namespaced && parameters.Namespace == nil, "`parameters.scope` is set to 'Namespace'")
		p.at("namespace").forbiddenIf(scope == cluster && parameters.Namespace != nil, "`parameters.scope` is set to 'Cluster'")
		ifSet(p.at("namespace"), parameters.Namespace, func(p place, name *string) { p.is(*name, dnsLabel) })
		p.forbiddenIf(controller == ingress.Controller, "the built-in Ingress takes no parameters; remove them")
	})
	return errs
}
