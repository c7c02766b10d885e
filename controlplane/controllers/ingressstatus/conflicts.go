package ingressstatus

import (
	"cmp"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/ingress"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/proto"
)

// claim is something that only one Ingress can decide. Two that decide it alike are not in conflict.
type claim struct {
	what  string
	match proto.IngressRoute_Match
}

type decision struct {
	by    *networkingv1.Ingress
	value string
}

// planConflicts warns the younger of two Ingresses that claim the same thing.
func planConflicts(pass plan.Pass) (p plan.Plan) {
	var warnings []*plan.Event
	decided := map[claim]decision{}
	for _, object := range ingress.Served(pass.View) {
		eachClaim(object, func(c claim, value string) {
			if first, taken := decided[c]; !taken {
				decided[c] = decision{object, value}
			} else if first.value != value {
				warnings = append(warnings, plan.Warning(object, "Conflict",
					fmt.Sprintf("%s is also in %s, which came first and is followed; remove one of them", c.what, view.KeyOf(first.by))))
			}
		})
	}
	tell(pass, &p, warnings)
	return p
}

func eachClaim(object *networkingv1.Ingress, stake func(c claim, value string)) {
	for _, route := range ingress.Read(object).Routes {
		// Each Ingress has annotations of its own, so two never mean the same by a route.
		value := fmt.Sprint(object.Name, " ", route.Service, " ", route.Port, route.PortName)
		switch host := cmp.Or(route.Host, "*"); {
		case route.Match != proto.IngressRoute_MATCH_DEFAULT:
			stake(claim{"The path " + host + cmp.Or(route.Path, "/"), route.Match}, value)
		case route.Host != "" || len(object.Spec.Rules) == 0:
			stake(claim{what: "A default backend for " + host}, value)
		}
	}
	for _, entry := range object.Spec.TLS {
		for _, host := range entry.Hosts {
			if entry.SecretName != "" {
				stake(claim{what: "A certificate for " + host}, object.Namespace+"/"+entry.SecretName)
			}
		}
	}
}
