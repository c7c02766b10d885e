package bootstrap

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const (
	serviceName = "kubernetes"
	portName    = "https"
)

func serviceMeta(labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: serviceName, Labels: labels}
}

func planService(p *plan.Plan, r *view.Reader, clusterIP netip.Addr, server netip.AddrPort) {
	address, port := server.Addr().String(), int32(server.Port())
	service := &corev1.Service{
		ObjectMeta: serviceMeta(map[string]string{"component": "apiserver", "provider": "kubernetes"}),
		Spec:       corev1.ServiceSpec{ClusterIP: clusterIP.String()},
	}
	ensure(p, r, service, func(s *corev1.Service) {
		s.Spec.Ports = []corev1.ServicePort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: 443, TargetPort: intstr.FromInt32(port)}}
	})
	// No pod could reach a server on loopback.
	if !server.Addr().IsGlobalUnicast() {
		return
	}
	ensure(p, r, &corev1.Endpoints{ObjectMeta: serviceMeta(map[string]string{discoveryv1.LabelSkipMirror: "true"})}, func(e *corev1.Endpoints) {
		e.Subsets = []corev1.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: address}},
			Ports:     []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: port}},
		}}
	})
	slice := &discoveryv1.EndpointSlice{
		ObjectMeta: serviceMeta(map[string]string{discoveryv1.LabelServiceName: serviceName}), AddressType: discoveryv1.AddressTypeIPv4,
	}
	ensure(p, r, slice, func(s *discoveryv1.EndpointSlice) {
		s.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{address}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}}
		s.Ports = []discoveryv1.EndpointPort{{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: &port}}
	})
}

type copyable[T any] interface {
	view.Object
	DeepCopy() T
}

// ensure plans for the object to exist, and for set to leave it unchanged.
func ensure[T copyable[T]](p *plan.Plan, r *view.Reader, fresh T, set func(T)) {
	stored, exists := r.Object(view.KeyOf(fresh)).(T)
	if !exists {
		set(fresh)
		p.Do(plan.Create, fresh)
		return
	}
	wanted := stored.DeepCopy()
	if set(wanted); !equality.Semantic.DeepEqual(wanted, stored) {
		p.Do(plan.Update, wanted)
	}
}
