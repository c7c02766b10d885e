package ingressstatus

import (
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/ingressport"
	"coracle/internal/nodeaddress"
)

// claimants finds the Services whose outside addresses take a port of the Ingress's, by "address:port".
// The kernel translates such packets before any listener sees them.
var claimants = view.NewIndex(func(service *corev1.Service) (sockets []string) {
	for _, port := range service.Spec.Ports {
		if port.Protocol != corev1.ProtocolTCP || !slices.Contains(ingressport.All[:], ingressport.Port(port.Port)) {
			continue
		}
		addresses := slices.Clone(service.Spec.ExternalIPs)
		for _, point := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, point.IP)
		}
		slices.Sort(addresses)
		for _, address := range slices.Compact(addresses) {
			sockets = append(sockets, fmt.Sprint(address, ":", port.Port))
		}
	}
	return sockets
})

// addressesOf lists an address of each Ready node that serves the Ingress on some port that it needs.
func addressesOf(r *view.Reader, object *networkingv1.Ingress) (addresses []networkingv1.IngressLoadBalancerIngress, warnings []*plan.Event) {
	needed := []ingressport.Port{ingressport.HTTP}
	if len(object.Spec.TLS) > 0 {
		needed = append(needed, ingressport.HTTPS)
	}
	for _, node := range view.All[*corev1.Node](r) {
		if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded || !podstate.NodeReady(node) {
			continue
		}
		address, obstacles := addressOn(r, node, needed)
		if address != "" {
			addresses = append(addresses, networkingv1.IngressLoadBalancerIngress{IP: address})
		}
		for _, obstacle := range obstacles {
			warnings = append(warnings, plan.Warning(object, "PortTaken", obstacle))
		}
	}
	return addresses, warnings
}

// addressOn falls back on the node's address in its pod range, where a Service has a port of its own.
func addressOn(r *view.Reader, node *corev1.Node, needed []ingressport.Port) (address string, obstacles []string) {
	own := nodeaddress.Of(node)
	pods, err := netip.ParsePrefix(node.Spec.PodCIDR)
	if own == "" || err != nil {
		return "", nil
	}
	listens, shadowed := false, false
	for _, port := range needed {
		at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == port.Condition() })
		if at < 0 {
			continue
		}
		if condition := node.Status.Conditions[at]; condition.Status != corev1.ConditionTrue {
			obstacles = append(obstacles, fmt.Sprintf("Node %s does not serve this Ingress on port %d: %s", node.Name, port, condition.Message))
			continue
		}
		listens = true
		for _, service := range claimants.Find(r, fmt.Sprint(own, ":", port)) {
			shadowed = true
			obstacles = append(obstacles, fmt.Sprintf("Port %d of the nodes' addresses is taken by %s, so this Ingress has their addresses in the pod range, "+
				"which the nodes and a lab's machine can reach. Give that Service another port or type", port, view.KeyOf(service)))
		}
	}
	switch {
	case shadowed:
		return pods.Addr().Next().String(), obstacles
	case listens:
		return own, obstacles
	}
	return "", obstacles
}
