package loadbalancer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan/plantest"
)

const onNodes, clusterIP = "192.0.2.1 192.0.2.2", "10.96.0.7"

func twoNodes(t *testing.T) *plantest.Cluster {
	c := plantest.New(t, Controller())
	for _, n := range []string{"1", "2"} {
		c.Node("n"+n, `status: {addresses: [{type: Hostname, address: host}, {type: InternalIP, address: 192.0.2.`+n+`}]}`)
	}
	return c
}

func expose(c *plantest.Cluster, name string, port int, layers ...string) {
	base := fmt.Sprintf(`spec: {type: LoadBalancer, clusterIP: %s, ports: [{port: %d, nodePort: 30000}]}`, clusterIP, port)
	plantest.Put[*corev1.Service](c, name, append([]string{base}, layers...)...)
	c.Advance(time.Second)
}

func addresses(c *plantest.Cluster, name string) string {
	c.Settle()
	var found []string
	for _, ingress := range plantest.Get[*corev1.Service](c, name).Status.LoadBalancer.Ingress {
		found = append(found, ingress.IP)
	}
	return strings.Join(found, " ")
}

func TestAPortHasOneHolder(t *testing.T) {
	c := twoNodes(t)
	expose(c, "elder", 81)
	expose(c, "holder", 80)
	expose(c, "elder", 80)
	plantest.Expect(t, "the holder", addresses(c, "holder"), onNodes)
	plantest.Expect(t, "the one that came second", addresses(c, "elder"), clusterIP)
	if said := c.Said("PortTaken"); len(said) != 1 || !strings.Contains(said[0], "80/TCP is taken by Service default/holder") {
		t.Errorf("events: %q", said)
	}
	plantest.Delete[*corev1.Service](c, "holder", metav1.DeleteOptions{})
	plantest.Expect(t, "once the port is free", addresses(c, "elder"), onNodes)
}

func TestOtherRequests(t *testing.T) {
	c := twoNodes(t)
	expose(c, "ssh", 22)
	expose(c, "chosen", 22, `spec: {loadBalancerIP: 192.0.2.50}`)
	expose(c, "foreign", 80, `spec: {loadBalancerClass: example.com/cloud}`)
	expose(c, "own-node-port", 30000)
	plantest.Expect(t, "a system port", addresses(c, "ssh"), clusterIP)
	plantest.Expect(t, "a chosen address", addresses(c, "chosen"), "192.0.2.50")
	plantest.Expect(t, "another's class", addresses(c, "foreign"), "")
	plantest.Expect(t, "a port that is its node port", addresses(c, "own-node-port"), onNodes)
}

func TestAddressesFollowTheNodes(t *testing.T) {
	c := twoNodes(t)
	expose(c, "any", 80)
	expose(c, "local", 81, `spec: {externalTrafficPolicy: Local}`)
	plantest.Put[*discoveryv1.EndpointSlice](c, "local-1", `{metadata: {labels: {kubernetes.io/service-name: local}}, endpoints: [{nodeName: n2}]}`)
	plantest.Expect(t, "the Local policy", addresses(c, "local"), "192.0.2.2")
	plantest.Put[*corev1.Node](c, "n1", `status: {conditions: [{type: Ready, status: Unknown}]}`)
	plantest.Expect(t, "with a node lost", addresses(c, "any"), "192.0.2.2")
}
