package endpoints

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan/plantest"
)

func newCluster(t *testing.T, service ...string) *plantest.Cluster {
	c := plantest.New(t, Controllers()...)
	plantest.Put[*corev1.Service](c, "web", append([]string{`spec: {selector: {app: web}, ports: [{port: 80, targetPort: http}]}`}, service...)...)
	return c
}

func addPod(c *plantest.Cluster, n, port int, layers ...string) {
	c.Pod(fmt.Sprint("p", n), "n1", append([]string{
		fmt.Sprintf(`{metadata: {labels: {app: web}}, status: {podIP: 10.0.0.%d}}`, n), plantest.Running,
		fmt.Sprintf(`spec: {containers: [{name: main, image: app, ports: [{name: http, containerPort: %d}]}]}`, port),
	}, layers...)...)
}

func published(c *plantest.Cluster) (lines []string) {
	c.Settle()
	for _, slice := range plantest.All[*discoveryv1.EndpointSlice](c) {
		for _, e := range slice.Endpoints {
			line := fmt.Sprintf("%s:%d", e.Addresses[0], *slice.Ports[0].Port)
			for i, holds := range []*bool{e.Conditions.Ready, e.Conditions.Serving, e.Conditions.Terminating} {
				if holds != nil && *holds {
					line += []string{" ready", " serving", " terminating"}[i]
				}
			}
			if e.Hostname != nil {
				line += " as " + *e.Hostname
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return lines
}

func TestPodsInEveryState(t *testing.T) {
	c := newCluster(t)
	addPod(c, 1, 80, `spec: {hostname: web-0, subdomain: web}`)
	addPod(c, 2, 80, plantest.Unready, `spec: {hostname: web-1, subdomain: other}`)
	addPod(c, 3, 80)
	addPod(c, 4, 8080)
	addPod(c, 5, 80, `status: {phase: Failed}`)
	addPod(c, 6, 80, `status: {podIP: ""}`)
	addPod(c, 7, 80, `metadata: {labels: {app: other}}`)
	plantest.Delete[*corev1.Pod](c, "p3", metav1.DeleteOptions{})
	plantest.Expect(t, "slices", published(c), []string{
		"10.0.0.1:80 ready serving as web-0", "10.0.0.2:80", "10.0.0.3:80 serving terminating", "10.0.0.4:8080 ready serving",
	})
	var subsets []string
	for _, s := range plantest.Get[*legacyEndpoints](c, "web").Subsets {
		subsets = append(subsets, fmt.Sprintf("%d: %d ready, %d not", s.Ports[0].Port, len(s.Addresses), len(s.NotReadyAddresses)))
	}
	plantest.Expect(t, "subsets", subsets, []string{"80: 1 ready, 1 not", "8080: 1 ready, 0 not"})

	plantest.Delete[*corev1.Service](c, "web", metav1.DeleteOptions{})
	c.Settle()
	plantest.Expect(t, "Endpoints", plantest.Names[*legacyEndpoints](c), nil)
}

func TestPublishNotReadyAddresses(t *testing.T) {
	c := newCluster(t, `spec: {publishNotReadyAddresses: true}`)
	addPod(c, 1, 80, plantest.Unready)
	plantest.Expect(t, "slices", published(c), []string{"10.0.0.1:80 ready"})
}

func TestOneChangeRewritesOneSlice(t *testing.T) {
	c := newCluster(t)
	c.Settle()
	for n := range 250 {
		addPod(c, n, 80)
	}
	plantest.Expect(t, "endpoints", len(published(c)), 250)
	plantest.Expect(t, "slices, the empty one included", len(plantest.All[*discoveryv1.EndpointSlice](c)), 3)
	c.Writes = nil
	plantest.Delete[*corev1.Pod](c, "p0", *metav1.NewDeleteOptions(0))
	plantest.Put[*corev1.Pod](c, "p99", `metadata: {annotations: {irrelevant: "yes"}}`)
	c.Settle()
	plantest.Expect(t, "writes, with that of the Endpoints", len(c.Writes), 2)
}

func TestHandMadeEndpointsAreMirrored(t *testing.T) {
	c := newCluster(t, `spec: {selector: null}`)
	plantest.Put[*legacyEndpoints](c, "web", `subsets: [{addresses: [{ip: 10.0.0.1}], notReadyAddresses: [{ip: 10.0.0.2}], ports: [{port: 5432}]}]`)
	plantest.Expect(t, "slices", published(c), []string{"10.0.0.1:5432 ready", "10.0.0.2:5432"})
	plantest.Put[*corev1.Service](c, "web", `spec: {selector: {app: web}}`)
	addPod(c, 3, 80)
	plantest.Expect(t, "slices once there is a selector", published(c), []string{"10.0.0.3:80 ready serving"})
}

func TestSlicesEndUpWithExactlyThePods(t *testing.T) {
	for seed := range uint64(30) {
		c, ports := newCluster(t), map[int]int{}
		c.Random = rand.New(rand.NewPCG(seed, 0))
		for range 60 {
			n := c.Random.IntN(10)
			if delete(ports, n); c.Random.IntN(3) > 0 {
				ports[n] = 80 + c.Random.IntN(3)
				addPod(c, n, ports[n])
			} else {
				plantest.Delete[*corev1.Pod](c, fmt.Sprint("p", n), *metav1.NewDeleteOptions(0))
			}
			for range c.Random.IntN(5) {
				c.Step()
			}
		}
		var want []string
		for n, port := range ports {
			want = append(want, fmt.Sprintf("10.0.0.%d:%d ready serving", n, port))
		}
		slices.Sort(want)
		plantest.Expect(t, fmt.Sprint("seed ", seed), published(c), want)
	}
}
