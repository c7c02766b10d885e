package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func (e *exam) ingress(ingress *networkingv1.Ingress) (found []Finding) {
	backends := []*networkingv1.IngressBackend{ingress.Spec.DefaultBackend}
	for _, rule := range ingress.Spec.Rules {
		for _, path := range cmp.Or(rule.HTTP, &networkingv1.HTTPIngressRuleValue{}).Paths {
			backends = append(backends, &path.Backend)
		}
	}
	for _, backend := range backends {
		if backend != nil && backend.Service != nil && !slices.Contains(e.Hidden, "Service") {
			found = append(found, e.backend(ingress, backend.Service)...)
		}
	}
	for _, tls := range ingress.Spec.TLS {
		if tls.SecretName != "" && !slices.Contains(e.Hidden, "Secret") && e.byName[[3]string{"Secret", ingress.Namespace, tls.SecretName}] == nil {
			found = append(found, Finding{
				Reason: "MissingSecret", Problem: "has no certificate", Cause: fmt.Sprintf("Secret %s does not exist", tls.SecretName),
				Fix: e.kubectl(ingress.Namespace, "create", "secret", "tls", tls.SecretName, "--cert=CERT.pem", "--key=KEY.pem"),
			})
		}
	}
	if len(ingress.Status.LoadBalancer.Ingress) == 0 {
		f := Finding{Reason: "NotServed", Problem: "has no address", Fix: e.edit(ingress), passing: true}
		if warning := cmp.Or(e.warning(ingress, "", "ClassNotFound"), e.warning(ingress, "", "PortTaken"), e.warning(ingress, "", "NotServed")); warning != nil {
			f.Cause, f.passing = warning.Message, false
			if warning.Reason == "ClassNotFound" {
				f.Fix = e.merge(ingress, "coracle", "spec", "ingressClassName")
			}
		}
		found = append(found, f)
	}
	return about(ingress, found...)
}

func (e *exam) backend(ingress *networkingv1.Ingress, backend *networkingv1.IngressServiceBackend) []Finding {
	f := Finding{Reason: "MissingBackend", Problem: "answers 503", Fix: e.edit(ingress)}
	service := named[*corev1.Service](e, ingress.Namespace, backend.Name)
	if service == nil {
		f.Cause = fmt.Sprintf("Service %s does not exist", backend.Name)
		if workload := e.byName[[3]string{"Deployment", ingress.Namespace, backend.Name}]; workload != nil && backend.Port.Number != 0 {
			f.Fix = e.do("expose", workload, fmt.Sprint("--port=", backend.Port.Number))
		}
		return []Finding{f}
	}
	var ports []string
	for _, port := range service.Spec.Ports {
		if port.Port == backend.Port.Number || port.Name != "" && port.Name == backend.Port.Name {
			return because(ingress, "cannot reach a backend", e.examine(service))
		}
		ports = append(ports, fmt.Sprint(port.Port))
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return nil
	}
	f.Cause = fmt.Sprintf("Service %s has no port %s, only %s", service.Name, cmp.Or(backend.Port.Name, fmt.Sprint(backend.Port.Number)), strings.Join(ports, ", "))
	return []Finding{f}
}
