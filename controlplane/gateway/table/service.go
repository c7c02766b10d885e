package table

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/shutdown"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
	"coracle/proto"
)

// serviceRow is a Service's entry, with the pods to which it sends new connections by choice.
type serviceRow struct {
	*proto.Entry
	targets sets.Set[types.UID]
}

func targetsOf(row any) sets.Set[types.UID] {
	if service, isService := row.(*serviceRow); isService {
		return service.targets
	}
	return nil
}

// endpoint's pod is empty if it is no pod's, or if that pod is terminating. Leaving names it then.
type endpoint struct {
	*proto.Endpoint
	pod     types.UID
	leaving string
}

func serviceRows(r *view.Reader, subject view.Key) rows {
	service := view.Get[*corev1.Service](r, subject.Namespace, subject.Name)
	if service == nil {
		return nil
	}
	spec := &service.Spec
	row := &proto.Service{
		Namespace: service.Namespace, Name: service.Name, ExternalIps: slices.Clone(spec.ExternalIPs),
		InternalLocal: ptr.Deref(spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal,
		ExternalLocal: spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal,
		SourceRanges:  spec.LoadBalancerSourceRanges, HealthCheckNodePort: spec.HealthCheckNodePort, Selector: spec.Selector,
	}
	var targets []types.UID
	if spec.Type == corev1.ServiceTypeExternalName {
		row.ExternalName = spec.ExternalName
	} else {
		all := endpoints(r, service)
		targets = standIns(r, service.Namespace, all)
		for _, endpoint := range all {
			if row.Endpoints = append(row.Endpoints, endpoint.Endpoint); endpoint.pod != "" {
				targets = append(targets, endpoint.pod)
			}
		}
	}
	if spec.ClusterIP != corev1.ClusterIPNone {
		row.ClusterIp = spec.ClusterIP
	}
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if ingress.IP != "" && ptr.Deref(ingress.IPMode, "") != corev1.LoadBalancerIPModeProxy {
			row.ExternalIps = append(row.ExternalIps, ingress.IP)
		}
	}
	for _, port := range spec.Ports {
		row.Ports = append(row.Ports, &proto.ServicePort{
			Name: port.Name, Protocol: string(port.Protocol), Port: port.Port, NodePort: port.NodePort, TargetPort: port.TargetPort.IntVal,
		})
	}
	if config := spec.SessionAffinityConfig; spec.SessionAffinity == corev1.ServiceAffinityClientIP && config != nil && config.ClientIP != nil {
		row.AffinitySeconds = ptr.Deref(config.ClientIP.TimeoutSeconds, corev1.DefaultClientIPServiceAffinitySeconds)
	}
	return rows{subject.String(): &serviceRow{&proto.Entry{Value: &proto.Entry_Service{Service: row}}, sets.New(targets...)}}
}

// standIns returns the pods that a shutdown must not stop yet, because the Service has no other until their successors are ready.
func standIns(r *view.Reader, namespace string, all []*endpoint) (pods []types.UID) {
	if slices.ContainsFunc(all, func(e *endpoint) bool { return !e.GetTerminating() }) {
		return nil
	}
	for _, endpoint := range all {
		if pod := view.Get[*corev1.Pod](r, namespace, endpoint.leaving); pod != nil && shutdown.AwaitsSuccessor(r, pod) {
			pods = append(pods, pod.UID)
		}
	}
	return pods
}

// endpoints leaves out those on silent nodes, unless that would leave none.
func endpoints(r *view.Reader, service *corev1.Service) []*endpoint {
	byIP := map[string]*endpoint{}
	selector := labels.SelectorFromValidatedSet(labels.Set{discoveryv1.LabelServiceName: service.Name})
	for _, slice := range view.Matching[*discoveryv1.EndpointSlice](r, service.Namespace, selector) {
		if slice.AddressType == discoveryv1.AddressTypeIPv4 {
			addSlice(byIP, slice)
		}
	}
	var all, heard []*endpoint
	for _, ip := range slices.Sorted(maps.Keys(byIP)) {
		all = append(all, byIP[ip])
		if view.Get[*reports.Silence](r, "", byIP[ip].GetNode()) == nil {
			heard = append(heard, byIP[ip])
		}
	}
	if len(heard) == 0 {
		return all
	}
	return heard
}

// addSlice merges by address, because an endpoint's ports can be spread over several slices.
func addSlice(byIP map[string]*endpoint, slice *discoveryv1.EndpointSlice) {
	for _, listed := range slice.Endpoints {
		ready, terminating := ptr.Deref(listed.Conditions.Ready, true), ptr.Deref(listed.Conditions.Terminating, false)
		draining := terminating && ptr.Deref(listed.Conditions.Serving, true)
		if len(listed.Addresses) == 0 || !ready && !draining {
			continue
		}
		ip := listed.Addresses[0]
		if byIP[ip] == nil {
			byIP[ip] = &endpoint{Endpoint: &proto.Endpoint{
				Ip: ip, Hostname: ptr.Deref(listed.Hostname, ""), Node: ptr.Deref(listed.NodeName, ""),
				Terminating: !ready,
			}}
			if listed.TargetRef != nil && !terminating {
				byIP[ip].pod = listed.TargetRef.UID
			} else if listed.TargetRef != nil {
				byIP[ip].leaving = listed.TargetRef.Name
			}
		}
		for _, port := range slice.Ports {
			if name := ptr.Deref(port.Name, ""); port.Port != nil && byIP[ip].Port(name) == 0 {
				byIP[ip].Ports = append(byIP[ip].Ports, &proto.TargetPort{Name: name, Port: *port.Port})
			}
		}
	}
}
