package api_test

import (
	"errors"
	"fmt"
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"coracle/controlplane/api"
	"coracle/internal/must"
)

func newService(name string, kind corev1.ServiceType) *corev1.Service {
	return &corev1.Service{ObjectMeta: named(name), Spec: corev1.ServiceSpec{Type: kind, Ports: []corev1.ServicePort{{Port: 80}}}}
}

func TestAFullRangeIsHandedOutOnceAndComesBack(t *testing.T) {
	c := start(t, func(config *api.Config) { config.ServiceRange = netip.MustParsePrefix("10.96.0.0/28") })
	ctx, services := t.Context(), c.CoreV1().Services("default")
	const free = 12 // of 14: one is the API's, and one is for DNS
	for range 3 {
		must.Get(services.Create(ctx, newService("dry", "NodePort"), metav1.CreateOptions{DryRun: dryRun}))
		wantRefusal(t, errorOf(services.Create(ctx, newService("Invalid", "NodePort"), create)), metav1.StatusReasonInvalid, "metadata.name")
	}
	must.Do(errors.Join(race(free, func(i int) error {
		return errorOf(services.Create(ctx, newService(fmt.Sprint("s", i), "NodePort"), create))
	})...))
	held := map[any]bool{"10.96.0.10": true}
	for _, service := range must.Get(services.List(ctx, list)).Items {
		held[service.Spec.ClusterIP], held[service.Spec.Ports[0].NodePort] = true, true
	}
	wantEqual(t, "the distinct addresses and ports", len(held), 1+2*(free+1))
	wantRefusal(t, errorOf(services.Create(ctx, newService("more", ""), create)), metav1.StatusReasonInvalid, "every address of 10.96.0.0/28 is in use")

	freed := must.Get(services.Get(ctx, "s0", get)).Spec.ClusterIP
	must.Do(services.Delete(ctx, "s0", remove))
	wantEqual(t, "the next address", must.Get(services.Create(ctx, newService("more", ""), create)).Spec.ClusterIP, freed)
}

func TestAskedAddressesAndPorts(t *testing.T) {
	c, ctx := start(t), t.Context()
	ask := func(name, address string, port int32) error {
		service := newService(name, "NodePort")
		service.Spec.ClusterIP, service.Spec.Ports[0].NodePort = address, port
		return errorOf(c.CoreV1().Services("default").Create(ctx, service, create))
	}
	won := 0
	for _, err := range race(8, func(i int) error { return ask(fmt.Sprint("s", i), "", 30080) }) {
		if err == nil {
			won++
		} else {
			wantRefusal(t, err, metav1.StatusReasonInvalid, "spec.ports[0].nodePort: Invalid value: 30080: provided port is already allocated")
		}
	}
	wantEqual(t, "the winners", won, 1)
	must.Do(ask("a", "10.96.0.5", 0))
	for address, why := range map[string]string{
		"10.96.0.5": "already allocated", "10.96.0.1": "already allocated", "10.96.0.10": "DNS",
		"10.97.0.5": "not in the valid range", "10.96.255.255": "not in the valid range", "fd00::1": "not in the valid range", "nonsense": "spec.clusterIP",
	} {
		wantRefusal(t, ask("b", address, 0), metav1.StatusReasonInvalid, why)
	}
	wantRefusal(t, ask("b", "", 80), metav1.StatusReasonInvalid, "30000-32767")
}

func TestAServiceThroughItsTypes(t *testing.T) {
	c, ctx := start(t), t.Context()
	services := c.CoreV1().Services("default")
	patch := func(spec string) (*corev1.Service, error) {
		return services.Patch(ctx, "web", types.MergePatchType, []byte(`{"spec":`+spec+`}`), metav1.PatchOptions{})
	}
	first := must.Get(services.Create(ctx, newService("web", "NodePort"), create))
	again := must.Get(services.Update(ctx, newService("web", "NodePort"), update))
	wantEqual(t, "what a replacement keeps", fmt.Sprint(again.Spec.ClusterIPs, again.Spec.Ports), fmt.Sprint(first.Spec.ClusterIPs, first.Spec.Ports))
	wantRefusal(t, errorOf(patch(`{"clusterIP":"10.96.0.7"}`)), metav1.StatusReasonInvalid, "may not change")

	balanced := must.Get(patch(`{"type":"LoadBalancer","externalTrafficPolicy":"Local"}`))
	if balanced.Spec.HealthCheckNodePort == 0 || balanced.Spec.Ports[0].NodePort != first.Spec.Ports[0].NodePort {
		t.Errorf("got %v, want a health check port and the same node port", balanced.Spec)
	}
	internal := must.Get(patch(`{"type":"ClusterIP"}`)).Spec
	wantEqual(t, "the ports of a ClusterIP Service", internal.HealthCheckNodePort+internal.Ports[0].NodePort, 0)
	wantEqual(t, "the address of an ExternalName Service", must.Get(patch(`{"type":"ExternalName","externalName":"example.com"}`)).Spec.ClusterIP, "")
	back := must.Get(patch(`{"type":"NodePort","externalName":null}`)).Spec
	if back.ClusterIP == "" || back.Ports[0].NodePort == 0 {
		t.Errorf("got %v, want an address and a node port", back)
	}
}
