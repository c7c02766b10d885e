package ingressstatus

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/ingress"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// faultsOf finds what is wrong with an Ingress and with what it refers to.
func faultsOf(pass plan.Pass, p *plan.Plan, object *networkingv1.Ingress) (warnings []*plan.Event) {
	warn := func(reason, message string) {
		if message != "" {
			warnings = append(warnings, plan.Warning(object, reason, message))
		}
	}
	reading := ingress.Read(object)
	for _, problem := range reading.Problems {
		if problem.Closes {
			warn("NotServed", problem.String()+". Until then this Ingress answers 503")
		} else {
			warn("NotHonoured", problem.String())
		}
	}
	for _, route := range reading.Routes {
		if route.ServiceName != "" {
			warn("BackendNotFound", backendFault(view.Get[*corev1.Service](pass.View, object.Namespace, route.ServiceName), route))
		}
	}
	for _, entry := range object.Spec.TLS {
		if entry.SecretName != "" {
			fault, expires := secretFault(view.Get[*corev1.Secret](pass.View, object.Namespace, entry.SecretName), entry, pass.Now)
			warn("BadTLSSecret", fault)
			p.RecheckAt(expires)
		}
	}
	return warnings
}

func backendFault(service *corev1.Service, route ingress.Route) string {
	switch {
	case service == nil:
		return fmt.Sprintf("Service %q does not exist, so its paths answer 503; create it in this namespace", route.ServiceName)
	case route.PortIn(service) == nil && (service.Spec.Type != corev1.ServiceTypeExternalName || route.Port == 0):
		return fmt.Sprintf("Service %q has no TCP port %s, so its paths answer 503; name one of its ports, not a targetPort",
			route.ServiceName, cmp.Or(route.PortName, strconv.Itoa(int(route.Port))))
	}
	return ""
}

func secretFault(secret *corev1.Secret, entry networkingv1.IngressTLS, now time.Time) (fault string, expires time.Time) {
	const cure = "its hosts get a self-signed certificate; make it with `kubectl create secret tls`"
	if secret == nil {
		return fmt.Sprintf("Secret %q does not exist, so %s", entry.SecretName, cure), expires
	}
	pair, err := tls.X509KeyPair(ingress.KeyPair(secret))
	if err != nil {
		return fmt.Sprintf("Secret %q holds no usable tls.crt and tls.key (%v), so %s", secret.Name, err, cure), expires
	}
	if !now.Before(pair.Leaf.NotAfter) {
		return fmt.Sprintf("The certificate in Secret %q expired on %s; renew it", secret.Name, pair.Leaf.NotAfter.Format(time.DateOnly)), expires
	}
	for _, host := range entry.Hosts {
		if pair.Leaf.VerifyHostname(strings.Replace(host, "*", "any-label", 1)) != nil {
			fault = fmt.Sprintf("The certificate in Secret %q is not for %s, so clients will distrust it; add that name to its subjectAltName", secret.Name, host)
		}
	}
	return fault, pair.Leaf.NotAfter
}
