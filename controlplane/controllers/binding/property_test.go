package binding

import (
	"fmt"
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// load is what one node's pods take of it.
type load struct{ cores, ports, webs, shunningWebs int64 }

func loads(c *plantest.Cluster) map[string]load {
	byNode := map[string]load{}
	for _, pod := range plantest.All[*corev1.Pod](c) {
		l, container := byNode[pod.Spec.NodeName], pod.Spec.Containers[0]
		l.cores, l.ports = l.cores+container.Resources.Requests.Cpu().Value(), l.ports+int64(len(container.Ports))
		if l.webs += int64(len(pod.Labels)); pod.Spec.Affinity != nil {
			l.shunningWebs++
		}
		byNode[pod.Spec.NodeName] = l
	}
	delete(byNode, "")
	return byNode
}

func TestNoNodeIsEverOvercommitted(t *testing.T) {
	for seed := range uint64(100) {
		c := twoNodes(t)
		c.Random = rand.New(rand.NewPCG(seed, 0))
		c.Observe = func(_, _ view.Object) {
			for node, l := range loads(c) {
				if l.cores > 4 || l.ports > 1 || l.shunningWebs > 0 && l.webs > 1 {
					t.Fatalf("seed %d: %s holds %+v", seed, node, l)
				}
			}
		}
		for i := range 30 {
			cores := plantest.Requests(fmt.Sprint("cpu: ", 1+c.Random.IntN(3)))
			shapes := [][]string{{cores}, {cores}, {hostPort}, {cores, web}, {web, shunWeb}}
			c.Pod(fmt.Sprint("p", i), "", append(shapes[c.Random.IntN(len(shapes))], fmt.Sprintf("spec: {priority: %d}", c.Random.IntN(3)))...)
			plantest.Delete[*corev1.Pod](c, fmt.Sprint("p", c.Random.IntN(60)), *metav1.NewDeleteOptions(0))
			for range c.Random.IntN(6) {
				c.Step()
			}
		}
		c.Settle()
		if len(loads(c)) != 2 {
			t.Fatalf("seed %d: a node is left empty", seed)
		}
	}
}

func BenchmarkTwoThousandPodsOnAHundredNodes(b *testing.B) {
	c := plantest.New(b)
	for i := range 100 {
		c.Node(fmt.Sprint("n", i), `metadata: {labels: {kind: empty}}`)
	}
	for i := range 2000 {
		c.Pod(fmt.Sprint("p", i), "", plantest.OwnedBy("apps/v1", "ReplicaSet", "many"), `spec: {nodeSelector: {kind: empty}}`)
	}
	for b.Loop() {
		c.View.Read(func(r *view.Reader) {
			plantest.Expect(b, "binds", len(place(plan.Pass{View: r}).Writes), 2000)
		})
	}
}
