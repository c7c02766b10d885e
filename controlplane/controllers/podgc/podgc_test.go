package podgc

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan/plantest"
)

func TestPodsOfAMissingNode(t *testing.T) {
	c := plantest.New(t, Controllers()...)
	c.Node("n1")
	c.Pod("started", "n1", plantest.Running, `{metadata: {finalizers: [example.com/hold]}, status: {startTime: "2030-01-01T00:00:00Z"}}`)
	c.Pod("early", "n2")
	c.Pod("pending", "")
	c.Settle()
	plantest.Delete[*corev1.Node](c, "n1", metav1.DeleteOptions{})
	c.Advance(joinPatience - time.Second)
	plantest.Expect(t, "pods", plantest.Names[*corev1.Pod](c), []string{"early", "pending"})
	plantest.Expect(t, "phase", plantest.Get[*corev1.Pod](c, "started").Status.Phase, corev1.PodFailed)
	c.Advance(time.Second)
	plantest.Expect(t, "pods", plantest.Names[*corev1.Pod](c), []string{"pending"})
}

func TestOutOfServiceNeedsTheNodeToBeDown(t *testing.T) {
	c := plantest.New(t, Controllers()...)
	c.Node("n1", `spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}`)
	c.Pod("db-0", "n1", plantest.Running)
	plantest.Delete[*corev1.Pod](c, "db-0", metav1.DeleteOptions{})
	c.Settle()
	plantest.Expect(t, "pods while it is Ready", len(plantest.All[*corev1.Pod](c)), 1)
	plantest.Put[*corev1.Node](c, "n1", `status: {conditions: [{type: Ready, status: Unknown}]}`)
	c.Settle()
	plantest.Expect(t, "pods", len(plantest.All[*corev1.Pod](c)), 0)
}

func TestALostNodesPodLeavesOnlyIfItWasSeenToStop(t *testing.T) {
	c := plantest.New(t, Controllers()...)
	c.Node("n1")
	for _, name := range []string{"stopped", "stopping"} {
		c.Pod(name, "n1", plantest.Running)
		plantest.Delete[*corev1.Pod](c, name, metav1.DeleteOptions{})
	}
	plantest.Put[*corev1.Pod](c, "stopped", `status: {phase: Succeeded}`)
	c.Settle()
	plantest.Expect(t, "pods while the node is heard", len(c.Pods()), 2)
	c.SetNodeReady("n1", corev1.ConditionUnknown)
	c.Settle()
	plantest.Expect(t, "pods left", []any{len(c.Pods()), c.Pods()[0].Name}, []any{1, "stopping"})
}

func TestTheOldestFinishedPodsMakeWay(t *testing.T) {
	c := plantest.New(t, Controllers()[1])
	c.Node("n1")
	c.Pod("running", "n1", plantest.Running)
	c.Pod("zero", "n1", `status: {phase: Failed}`)
	c.Advance(time.Second)
	for i := range maxFinishedPerNode {
		c.Pod(fmt.Sprint("p", i), "n1", `status: {phase: Succeeded}`)
	}
	c.Settle()
	plantest.Expect(t, "writes", len(c.Writes), 1)
	plantest.Expect(t, "deleted", c.Writes[0].Object.GetName(), "zero")
}
