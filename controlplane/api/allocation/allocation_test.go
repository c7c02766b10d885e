package allocation

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/view"
)

// Services are made, replaced and deleted at random in a range that is often full.
func TestNoAddressOrPortIsEverHeldTwice(t *testing.T) {
	r := Range{netip.MustParsePrefix("10.96.0.0/28")}
	random, stored, accepted := rand.New(rand.NewPCG(3, 4)), map[string]*corev1.Service{}, 0
	sometimesPort := func() int32 { return random.Int32N(2) * (FirstNodePort + random.Int32N(30)) }
	for step := range 5000 {
		name := fmt.Sprint("s", random.IntN(16))
		if random.IntN(5) == 0 {
			delete(stored, name)
			continue
		}
		old := stored[name]
		service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, ExternalTrafficPolicy: corev1.ServiceExternalTrafficPolicyLocal, HealthCheckNodePort: sometimesPort(),
			Ports: []corev1.ServicePort{{Name: "a", Port: 1, NodePort: sometimesPort()}, {Name: "b", Port: 2}},
		}}
		if old == nil && random.IntN(2) == 0 {
			service.Spec.ClusterIP = r.at(random.IntN(18)).String()
		}
		var others []view.Object
		for _, other := range stored {
			others = append(others, other)
		}
		if len(r.Assign(service, old, view.Of(others...))) > 0 {
			continue
		}
		if old != nil && service.Spec.ClusterIP != old.Spec.ClusterIP {
			t.Fatalf("step %d: the address went from %s to %s", step, old.Spec.ClusterIP, service.Spec.ClusterIP)
		}
		stored[name], accepted = service, accepted+1
		held := map[any]bool{"": true, int32(0): true, "10.96.0.0": true, "10.96.0.1": true, "10.96.0.10": true, "10.96.0.15": true, "10.96.0.16": true}
		for _, s := range stored {
			for _, value := range []any{s.Spec.ClusterIP, s.Spec.HealthCheckNodePort, s.Spec.Ports[0].NodePort, s.Spec.Ports[1].NodePort} {
				if held[value] {
					t.Fatalf("step %d: %s got %v, which is not free", step, s.Name, value)
				}
				held[value] = true
			}
		}
	}
	if accepted < 1000 {
		t.Errorf("only %d writes were accepted", accepted)
	}
}

func TestOnePortOnTwoProtocolsSharesItsNodePort(t *testing.T) {
	spec := &corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 53, Protocol: "TCP"}, {Port: 53, Protocol: "UDP"}}}
	if errs := assignNodePorts(spec, func(int32) bool { return false }); errs != nil || spec.Ports[0].NodePort == 0 || spec.Ports[0].NodePort != spec.Ports[1].NodePort {
		t.Errorf("got %v, %v", spec.Ports, errs)
	}
}
