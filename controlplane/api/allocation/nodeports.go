package allocation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

func hasNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort || spec.Type == corev1.ServiceTypeLoadBalancer
}

func getsNodePorts(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeNodePort ||
		spec.Type == corev1.ServiceTypeLoadBalancer && ptr.Deref(spec.AllocateLoadBalancerNodePorts, true)
}

func hasHealthCheck(spec *corev1.ServiceSpec) bool {
	return spec.Type == corev1.ServiceTypeLoadBalancer && spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal
}

// keepNodePorts gives a port that names no node port the one that it had, unless the
// sender has moved that to another port.
func keepNodePorts(service, old *corev1.Service) {
	spec := &service.Spec
	if hasHealthCheck(spec) && spec.HealthCheckNodePort == 0 {
		spec.HealthCheckNodePort = old.Spec.HealthCheckNodePort
	}
	if !getsNodePorts(spec) {
		return
	}
	sent := slices.Clone(spec.Ports)
	for _, before := range old.Spec.Ports {
		moved := slices.ContainsFunc(sent, func(p corev1.ServicePort) bool { return p.NodePort == before.NodePort })
		same := slices.IndexFunc(sent, func(p corev1.ServicePort) bool { return p.Name == before.Name && p.NodePort == 0 })
		if same >= 0 && !moved {
			spec.Ports[same].NodePort = before.NodePort
		}
	}
}

func assignNodePorts(spec *corev1.ServiceSpec, taken func(int32) bool) (errs field.ErrorList) {
	if !hasNodePorts(spec) {
		return nil
	}
	own := map[int32]bool{spec.HealthCheckNodePort: true}
	for _, port := range spec.Ports {
		own[port.NodePort] = true
	}
	assign := func(port *int32, path *field.Path) {
		switch {
		case *port == 0:
			picked, found := pickFree(FirstNodePort, LastNodePort, func(n int) bool { return !taken(int32(n)) && !own[int32(n)] })
			if !found {
				errs = append(errs, field.Forbidden(path, "every node port is in use; delete a Service first"))
			}
			*port, own[int32(picked)] = int32(picked), true
		case *port < FirstNodePort || *port > LastNodePort:
			errs = append(errs, field.Invalid(path, *port,
				fmt.Sprintf("provided port is not in the valid range. The range of valid ports is %d-%d", FirstNodePort, LastNodePort)))
		case taken(*port):
			errs = append(errs, field.Invalid(path, *port, "provided port is already allocated"))
		}
	}
	for i := range spec.Ports {
		port := &spec.Ports[i]
		if port.NodePort == 0 && !getsNodePorts(spec) {
			continue
		}
		if port.NodePort == 0 {
			port.NodePort = nodePortOfTwin(spec.Ports, port)
		}
		if assign(&port.NodePort, field.NewPath("spec", "ports").Index(i).Child("nodePort")); len(errs) > 0 {
			return errs
		}
	}
	if hasHealthCheck(spec) {
		byOthers := taken
		taken = func(number int32) bool {
			return byOthers(number) || slices.ContainsFunc(spec.Ports, func(port corev1.ServicePort) bool { return port.NodePort == number })
		}
		assign(&spec.HealthCheckNodePort, field.NewPath("spec", "healthCheckNodePort"))
	}
	return errs
}

// nodePortOfTwin lets 53/TCP and 53/UDP share one node port.
func nodePortOfTwin(ports []corev1.ServicePort, port *corev1.ServicePort) int32 {
	for _, twin := range ports {
		if twin.Port != port.Port || twin.NodePort == 0 {
			continue
		}
		if !slices.ContainsFunc(ports, func(p corev1.ServicePort) bool { return p.NodePort == twin.NodePort && p.Protocol == port.Protocol }) {
			return twin.NodePort
		}
	}
	return 0
}
