package tables

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/utils/ptr"
)

// Ingresses is the table of Ingresses.
func Ingresses() Table[*networkingv1.Ingress] {
	return aged(
		text("Class", func(i *networkingv1.Ingress) string { return ptr.Deref(i.Spec.IngressClassName, none) }),
		text("Hosts", ingressHosts),
		text("Address", ingressAddresses),
		text("Ports", func(i *networkingv1.Ingress) string {
			if len(i.Spec.TLS) > 0 {
				return "80, 443"
			}
			return "80"
		}),
	)
}

func ingressHosts(ingress *networkingv1.Ingress) string {
	const shown = 3
	var hosts []string
	for _, rule := range ingress.Spec.Rules {
		if len(hosts) == shown {
			return fmt.Sprintf("%s + %d more...", strings.Join(hosts, ","), len(ingress.Spec.Rules)-shown)
		}
		if rule.Host != "" {
			hosts = append(hosts, rule.Host)
		}
	}
	return cmp.Or(strings.Join(hosts, ","), "*")
}

func ingressAddresses(ingress *networkingv1.Ingress) string {
	var addresses []string
	for _, point := range ingress.Status.LoadBalancer.Ingress {
		if address := cmp.Or(point.IP, point.Hostname); address != "" {
			addresses = append(addresses, address)
		}
	}
	slices.Sort(addresses)
	return strings.Join(slices.Compact(addresses), ",")
}

// IngressClasses is the table of IngressClasses.
func IngressClasses() Table[*networkingv1.IngressClass] {
	return aged(
		text("Controller", func(c *networkingv1.IngressClass) string { return c.Spec.Controller }),
		text("Parameters", func(c *networkingv1.IngressClass) string {
			p := c.Spec.Parameters
			switch {
			case p == nil:
				return none
			case p.APIGroup == nil:
				return p.Kind + "/" + p.Name
			}
			return p.Kind + "." + *p.APIGroup + "/" + p.Name
		}),
	)
}
