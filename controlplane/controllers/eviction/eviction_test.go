package eviction

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func threeNodes(t *testing.T) *plantest.Cluster {
	c := plantest.New(t, Controllers()...)
	for _, name := range []string{"n1", "n2", "n3"} {
		c.Node(name)
		c.Pod("on-"+name, name, `spec: {tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}`)
	}
	c.Advance(time.Hour)
	return c
}

func lose(c *plantest.Cluster, nodes ...string) {
	for _, name := range nodes {
		c.View.Put(&reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: name, CreationTimestamp: metav1.NewTime(c.Now)}, Lost: true})
		plantest.Put[*corev1.Node](c, name, `spec: {taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]}`)
	}
}

func expectAfter(t *testing.T, c *plantest.Cluster, wait time.Duration, pods ...string) {
	t.Helper()
	c.Advance(wait)
	plantest.Expect(t, "pods", plantest.Names[*corev1.Pod](c), pods)
}

func TestTolerations(t *testing.T) {
	c := threeNodes(t)
	c.Pod("brief", "n1", `spec: {tolerations: [{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]}`)
	c.Pod("endless", "n1", `spec: {tolerations: [{operator: Exists}]}`)
	c.Pod("huge", "n1", `spec: {tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 9000000000000000000}]}`)
	c.Advance(time.Hour)
	plantest.Put[*corev1.Node](c, "n1", `spec: {taints: [{key: repair, effect: NoExecute}]}`)
	plantest.Put[*corev1.Node](c, "n2", `spec: {taints: [{key: repair, effect: NoSchedule}]}`)
	expectAfter(t, c, 59*time.Second, "brief", "endless", "huge", "on-n2", "on-n3")
	expectAfter(t, c, time.Second, "endless", "huge", "on-n2", "on-n3")
}

func TestANewPodIsNotEvictedAtOnce(t *testing.T) {
	c := threeNodes(t)
	plantest.Put[*corev1.Node](c, "n1", `spec: {taints: [{key: repair, effect: NoExecute}]}`)
	c.Pod("replacement", "n1", `spec: {tolerations: [{key: repair, operator: Exists, effect: NoExecute, tolerationSeconds: 0}]}`)
	expectAfter(t, c, 0, "on-n2", "on-n3", "replacement")
	expectAfter(t, c, shortestLife, "on-n2", "on-n3")
}

func TestALostNodesPodsGoWhenTheirTolerationEnds(t *testing.T) {
	c := threeNodes(t)
	lose(c, "n3")
	expectAfter(t, c, 299*time.Second, "on-n1", "on-n2", "on-n3")
	expectAfter(t, c, time.Second, "on-n1", "on-n2")
}

func TestMostlySilentEvictsNothingAndRestartsTheTimers(t *testing.T) {
	c := threeNodes(t)
	lose(c, "n2", "n3")
	expectAfter(t, c, time.Hour, "on-n1", "on-n2", "on-n3")
	c.View.Remove(view.KeyFor[*reports.Silence]("", "n2"))
	expectAfter(t, c, 299*time.Second, "on-n1", "on-n2", "on-n3")
	expectAfter(t, c, time.Second, "on-n1", "on-n2")
}

func TestOutOfServiceEvictsRegardless(t *testing.T) {
	c := threeNodes(t)
	lose(c, "n2", "n3")
	plantest.Put[*corev1.Node](c, "n3", `spec: {taints: [{key: node.kubernetes.io/out-of-service, effect: NoExecute}]}`)
	expectAfter(t, c, 0, "on-n1", "on-n2")
}

func TestTimeThatTheServerSleptThroughDoesNotCount(t *testing.T) {
	c := threeNodes(t)
	lose(c, "n3")
	name := metav1.ObjectMeta{Name: reports.VigilName}
	c.View.Put(&reports.Vigil{ObjectMeta: name, Until: c.Now.Add(time.Second)})
	expectAfter(t, c, time.Hour, "on-n1", "on-n2", "on-n3")
	c.View.Put(&reports.Vigil{ObjectMeta: name, Since: c.Now, Until: c.Now.Add(time.Hour)})
	expectAfter(t, c, 299*time.Second, "on-n1", "on-n2", "on-n3")
	expectAfter(t, c, time.Second, "on-n1", "on-n2")
}
