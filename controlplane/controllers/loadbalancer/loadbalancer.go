// Package loadbalancer gives LoadBalancer Services an address with no cloud: the
// nodes' own. A port on those has one holder at a time. A Service that comes second
// gets its cluster IP instead, and a condition and an event that say why.
package loadbalancer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/ingress"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/ingressport"
	"coracle/internal/nodeaddress"
	"coracle/proto"
)

// exposed is the condition that says whether a Service holds its ports.
const exposed = "coracle/Exposed"

// socket is a port on the address that a Service asked for or, with none, on the nodes'.
type socket struct {
	address  string
	port     int32
	protocol corev1.Protocol
}

// systemSockets would lock users out of their machines, or nodes out of the cluster.
var systemSockets = map[socket]string{
	{"", 22, corev1.ProtocolTCP}:                "SSH",
	{"", 4789, corev1.ProtocolUDP}:              "the pod network",
	{"", 6443, corev1.ProtocolTCP}:              "the API",
	{"", proto.GatewayPort, corev1.ProtocolTCP}: "the agents' connections",
	{"", 6445, corev1.ProtocolTCP}:              "the other servers",
	{"", 6446, corev1.ProtocolTCP}:              "a server's metrics",
	{"", proto.ScrapePort, corev1.ProtocolTCP}:  "a node's metrics",
}

// public is the Services that hold a port of the nodes, want one, or did.
var public = view.NewSubset(func(service *corev1.Service) bool {
	return service.Spec.Type == corev1.ServiceTypeNodePort || service.Spec.Type == corev1.ServiceTypeLoadBalancer || len(service.Status.Conditions) > 0
})

// Controller plans for all Services at once, since they compete for ports.
func Controller() plan.Controller {
	return plan.Controller{Name: "service-controller", Plan: planServices}
}

func planServices(pass plan.Pass) (p plan.Plan) {
	holders := map[socket]string{}
	var incumbents, newcomers []*corev1.Service
	for _, service := range public.All(pass.View) {
		for _, port := range service.Spec.Ports {
			holders[socket{"", port.NodePort, port.Protocol}] = "a node port of " + view.KeyOf(service).String()
		}
		switch condition := meta.FindStatusCondition(service.Status.Conditions, exposed); {
		case service.Spec.Type != corev1.ServiceTypeLoadBalancer || service.Spec.LoadBalancerClass != nil:
			if condition != nil {
				p.Do(plan.UpdateStatus, withdrawn(service))
			}
		case condition != nil && condition.Message == holding(service):
			incumbents = append(incumbents, service)
		default:
			newcomers = append(newcomers, service)
		}
	}
	slices.SortStableFunc(newcomers, func(a, b *corev1.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, service := range incumbents {
		p.Add(publish(pass, service, takePorts(service, holders))...)
	}
	if len(newcomers) > 0 && len(ingress.Served(pass.View)) > 0 {
		for _, port := range ingressport.All {
			s := socket{"", int32(port), corev1.ProtocolTCP}
			holders[s] = cmp.Or(holders[s], "the built-in Ingress")
		}
	}
	for _, service := range newcomers {
		p.Add(publish(pass, service, takePorts(service, holders))...)
	}
	return p
}

func withdrawn(service *corev1.Service) *corev1.Service {
	service = service.DeepCopy()
	service.Status.LoadBalancer = corev1.LoadBalancerStatus{}
	meta.RemoveStatusCondition(&service.Status.Conditions, exposed)
	return service
}

// holding describes what the Service wants. Once it is the condition's message,
// the Service keeps those ports against all others.
func holding(service *corev1.Service) string {
	var ports []string
	for _, port := range service.Spec.Ports {
		ports = append(ports, fmt.Sprintf("%d/%s", port.Port, port.Protocol))
	}
	if service.Spec.LoadBalancerIP != "" {
		return fmt.Sprintf("Serving %s on %s; route that address to a node", strings.Join(ports, ", "), service.Spec.LoadBalancerIP)
	}
	return fmt.Sprintf("Serving %s on the nodes' addresses", strings.Join(ports, ", "))
}

// takePorts takes all of the Service's ports, or none and says why.
func takePorts(service *corev1.Service, holders map[socket]string) (obstacle string) {
	var wanted []socket
	for _, port := range service.Spec.Ports {
		s := socket{service.Spec.LoadBalancerIP, port.Port, port.Protocol}
		holder := systemSockets[s] + holders[s]
		if holder != "" && port.Port != port.NodePort {
			return fmt.Sprintf("Port %d/%s is taken by %s, so this Service has only its cluster IP, which the nodes and a lab's machine can reach. "+
				"From elsewhere use its node port, or give it another port", s.port, s.protocol, holder)
		}
		wanted = append(wanted, s)
	}
	for _, s := range wanted {
		holders[s] = view.KeyOf(service).String()
	}
	return ""
}

func publish(pass plan.Pass, service *corev1.Service, obstacle string) []plan.Write {
	condition := metav1.Condition{
		Type: exposed, Status: metav1.ConditionTrue, Reason: "EnsuredLoadBalancer", Message: holding(service), LastTransitionTime: metav1.NewTime(pass.Now),
	}
	event, addresses := plan.Normal, []string{service.Spec.LoadBalancerIP}
	if obstacle != "" {
		condition.Status, condition.Reason, condition.Message = metav1.ConditionFalse, "PortTaken", obstacle
		event, addresses = plan.Warning, []string{service.Spec.ClusterIP}
	} else if service.Spec.LoadBalancerIP == "" {
		addresses = nodeAddresses(pass.View, service)
	}
	updated := service.DeepCopy()
	updated.Status.LoadBalancer.Ingress = nil
	for _, address := range addresses {
		updated.Status.LoadBalancer.Ingress = append(updated.Status.LoadBalancer.Ingress,
			corev1.LoadBalancerIngress{IP: address, IPMode: new(corev1.LoadBalancerIPModeVIP)})
	}
	write := plan.Write{Verb: plan.UpdateStatus, Object: updated, Failed: plan.Warning(service, "SyncLoadBalancerFailed", "{error}")}
	if meta.SetStatusCondition(&updated.Status.Conditions, condition) {
		write.Done = event(service, condition.Reason, condition.Message)
	} else if equality.Semantic.DeepEqual(updated.Status, service.Status) {
		return nil
	}
	return []plan.Write{write}
}

// nodeAddresses lists the Ready nodes; with the Local traffic policy, only those
// that have a ready endpoint, unless none has.
func nodeAddresses(r *view.Reader, service *corev1.Service) []string {
	serving := map[string]bool{}
	if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
		ofService := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
		for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, service.Namespace, ofService) {
			for _, endpoint := range slice.Endpoints {
				if endpoint.NodeName != nil && ptr.Deref(endpoint.Conditions.Ready, true) {
					serving[*endpoint.NodeName] = true
				}
			}
		}
	}
	var addresses []string
	for _, node := range view.All[*corev1.Node](r) {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		address := nodeaddress.Of(node)
		if address != "" && !excluded && podstate.NodeReady(node) && (len(serving) == 0 || serving[node.Name]) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}
