package daemonset

import (
	"fmt"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

func rolling(surge, unavailable int32) appsv1.DaemonSetUpdateStrategy {
	return appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{
		MaxSurge: new(intstr.FromInt32(surge)), MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}}
}

func start(t *testing.T, seed uint64, strategy appsv1.DaemonSetUpdateStrategy) *plantest.Cluster {
	c := plantest.WithAgents(t, seed, Controller())
	c.Create(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DaemonSetSpec{
		Selector: plantest.Selector(), Template: plantest.Template("v1"), UpdateStrategy: strategy,
	}})
	c.Finish()
	return c
}

func setImage(c *plantest.Cluster, image string) {
	plantest.Edit(c, "web", func(set *appsv1.DaemonSet) { set.Spec.Template.Spec.Containers[0].Image = image })
}

func nodesOf(pods []*corev1.Pod) []string {
	var nodes []string
	for _, pod := range pods {
		nodes = append(nodes, nodeOf(pod))
	}
	slices.Sort(nodes)
	return nodes
}

func counts(c *plantest.Cluster) string {
	s := plantest.Get[*appsv1.DaemonSet](c, "web").Status
	return fmt.Sprintf("%d desired, %d updated, %d available, %d misscheduled", s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable, s.NumberMisscheduled)
}

func TestFollowsTheNodes(t *testing.T) {
	c := start(t, 1, rolling(0, 1))
	taint := func(node, key string, effect corev1.TaintEffect) {
		plantest.Edit(c, node, func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: key, Effect: effect}} })
	}
	c.Node("node4")
	taint("node4", corev1.TaintNodeUnschedulable, corev1.TaintEffectNoSchedule)
	taint("node1", "reserved", corev1.TaintEffectNoSchedule)
	taint("node2", "reserved", corev1.TaintEffectNoExecute)
	c.Finish()
	plantest.Expect(t, "nodes", nodesOf(c.Pods()), []string{"node1", "node3", "node4"})
	plantest.Expect(t, "status", counts(c), "2 desired, 2 updated, 2 available, 1 misscheduled")

	plantest.Edit(c, "node2", func(n *corev1.Node) { n.Labels = map[string]string{"disk": "ssd"} })
	plantest.Edit(c, "web", func(set *appsv1.DaemonSet) {
		set.Spec.Template.Spec.NodeSelector = map[string]string{"disk": "ssd"}
		set.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "reserved", Operator: corev1.TolerationOpExists}}
	})
	c.Finish()
	plantest.Expect(t, "nodes", nodesOf(c.Pods()), []string{"node2"})
}

func TestRolloutEndsWithoutASilentNode(t *testing.T) {
	c := start(t, 1, rolling(0, 1))
	c.SetNodeReady("node1", corev1.ConditionUnknown)
	setImage(c, "v2")
	c.Finish()
	plantest.Expect(t, "status", counts(c), "2 desired, 2 updated, 2 available, 0 misscheduled")
	c.SetNodeReady("node1", corev1.ConditionTrue)
	c.Finish()
	plantest.Expect(t, "status", counts(c), "3 desired, 3 updated, 3 available, 0 misscheduled")
}

func TestOnDelete(t *testing.T) {
	c := start(t, 1, appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType})
	setImage(c, "v2")
	c.Remove(c.Pods(plantest.On("node2"))[0])
	c.Finish()
	plantest.Expect(t, "updated", nodesOf(c.Pods(plantest.Runs("v2"))), []string{"node2"})
}

func TestCrashAtStartStopsAtOneNode(t *testing.T) {
	for _, strategy := range []appsv1.DaemonSetUpdateStrategy{rolling(0, 1), rolling(1, 0)} {
		c := start(t, 1, strategy)
		setImage(c, plantest.Crashes)
		c.Finish()
		plantest.Expect(t, "crashing pods", len(c.Pods(plantest.Runs(plantest.Crashes))), 1)
	}
}

func TestFailedPodsAreReplacedSlowly(t *testing.T) {
	c, made := start(t, 1, rolling(0, 3)), 0
	c.Observe = func(before, after view.Object) {
		if pod := plantest.Born(before, after); pod != nil && nodeOf(pod) == "node1" {
			made++
		}
	}
	setImage(c, plantest.Fails)
	c.Advance(time.Minute)
	if made < 2 || made > 15 {
		t.Fatalf("made %d pods for one node in a minute", made)
	}
}

func TestNoEditsBreakTheBounds(t *testing.T) {
	plantest.Seeds(t, 60, func(t *testing.T, seed uint64) {
		limit := int32(seed/2%2 + 1)
		surge := limit * int32(seed%2)
		c := start(t, seed, rolling(surge, limit-surge))
		c.CrashRate = 0.05
		c.Observe = func(_, _ view.Object) {
			served, pods := slices.Compact(nodesOf(c.Pods(plantest.Serving))), nodesOf(c.Pods(podstate.Active))
			if len(served) < int(3-(limit-surge)) || len(pods) > int(3+surge) {
				t.Fatalf("with a surge of %d and a limit of %d, %v are served by pods on %v", surge, limit, served, pods)
			}
			if all := nodesOf(c.Pods()); surge == 0 && len(slices.Compact(all)) < len(all) {
				t.Fatal("two pods share a node")
			}
		}
		for range 10 {
			setImage(c, plantest.Pick(c, "v1", "v2", "v3", plantest.NeverReady))
			c.Advance(time.Duration(c.Random.IntN(3000)) * time.Millisecond)
			c.Steps(c.Random.IntN(5))
		}
		setImage(c, "last")
		c.Finish()
		plantest.Expect(t, "status", counts(c), "3 desired, 3 updated, 3 available, 0 misscheduled")
		plantest.Expect(t, "pods", len(c.Pods()), 3)
	})
}

func TestRollback(t *testing.T) {
	for _, bad := range []string{plantest.Crashes, plantest.CrashesLate, plantest.NeverReady} {
		c := start(t, 1, rolling(0, 1))
		plantest.Edit(c, "web", func(set *appsv1.DaemonSet) { annotations.Set(set, annotations.RollbackKey, "auto") })
		setImage(c, bad)
		c.Advance(time.Hour)
		plantest.Expect(t, bad+": good pods, rollbacks", []int{len(c.Pods(plantest.Serving, plantest.Runs("v1"))), len(c.Said("RolledBack"))}, []int{3, 1})
	}
}
