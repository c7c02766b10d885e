package deployment

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/controllers/replicaset"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

type change = func(*appsv1.Deployment)

func image(name string) change {
	return func(d *appsv1.Deployment) { d.Spec.Template.Spec.Containers[0].Image = name }
}
func replicas(n int32) change { return func(d *appsv1.Deployment) { d.Spec.Replicas = &n } }
func paused(is bool) change   { return func(d *appsv1.Deployment) { d.Spec.Paused = is } }
func recreate(d *appsv1.Deployment) {
	d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
}
func bounds(surge, unavailable string) change {
	return func(d *appsv1.Deployment) {
		d.Spec.Strategy.RollingUpdate = &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(surge)), MaxUnavailable: new(intstr.Parse(unavailable))}
	}
}

func start(t *testing.T, seed uint64, changes ...change) *plantest.Cluster {
	c := plantest.WithAgents(t, seed, Controller(), replicaset.Controller(), replicaset.StrandedController())
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Selector: plantest.Selector(), Template: plantest.Template("v1")}}
	plantest.Launch(c, d, changes...)
	return c
}

func web(c *plantest.Cluster) *appsv1.Deployment { return plantest.Get[*appsv1.Deployment](c, "web") }

// history describes each ReplicaSet as revision:image=size.
func history(c *plantest.Cluster) string {
	var sets []string
	for _, rs := range plantest.All[*appsv1.ReplicaSet](c) {
		sets = append(sets, fmt.Sprintf("%s:%s=%d", rs.Annotations[revisionKey], rs.Spec.Template.Spec.Containers[0].Image, *rs.Spec.Replicas))
	}
	slices.Sort(sets)
	return strings.Join(sets, " ")
}

func reason(c *plantest.Cluster, kind appsv1.DeploymentConditionType) string {
	conditions := web(c).Status.Conditions
	if i := indexOf(conditions, kind); i >= 0 {
		return conditions[i].Reason
	}
	return ""
}

func TestEditsEndIn(t *testing.T) {
	keepOne := func(d *appsv1.Deployment) { d.Spec.RevisionHistoryLimit = new(int32(1)) }
	for name, test := range map[string]struct {
		first, then []change
		want        string
	}{
		"update":                {[]change{replicas(3)}, []change{image("v2")}, "1:v1=0 2:v2=3"},
		"undo renumbers":        {[]change{replicas(3)}, []change{image("v2"), image("v1")}, "2:v2=0 3:v1=3"},
		"history limit":         {[]change{keepOne}, []change{image("v2"), image("v3")}, "2:v2=0 3:v3=1"},
		"recreate":              {[]change{replicas(2), recreate}, []change{image("v2"), replicas(3)}, "1:v1=0 2:v2=3"},
		"25% of 10 is 3 and 2":  {[]change{replicas(10)}, []change{image(plantest.NeverReady)}, "1:v1=8 2:never-ready=5"},
		"both round to nothing": {[]change{replicas(2), bounds("0", "10%")}, []change{image(plantest.NeverReady)}, "1:v1=1 2:never-ready=1"},
		"proportional scaling":  {[]change{replicas(10), bounds("3", "2")}, []change{image(plantest.NeverReady), paused(true), replicas(15)}, "1:v1=11 2:never-ready=7"},
		"stuck, then zero":      {[]change{replicas(4), bounds("1", "0")}, []change{image(plantest.NeverReady), replicas(0)}, "1:v1=0 2:never-ready=0"},
		"stuck, then fixed":     {[]change{replicas(4)}, []change{image(plantest.NeverReady), image("v3")}, "1:v1=0 2:never-ready=0 3:v3=4"},
		"paused only scales":    {[]change{replicas(2)}, []change{paused(true), image("v2"), replicas(0), replicas(4)}, "1:v1=4"},
		"created paused":        {[]change{paused(true)}, nil, ""},
		"crash at start":        {[]change{replicas(4), bounds("1", "0")}, []change{image(plantest.Crashes)}, "1:v1=4 2:crashes=1"},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 1, test.first...)
			plantest.Apply(c, "web", test.then...)
			plantest.Expect(t, "ReplicaSets", history(c), test.want)
		})
	}
}

func TestPauseSoonAfterAnEditLeavesOneCanary(t *testing.T) {
	plantest.Seeds(t, 10, func(t *testing.T, seed uint64) {
		c := start(t, seed, replicas(5), bounds("1", "0"))
		plantest.Edit(c, "web", image("v2"))
		c.Advance(time.Second)
		plantest.Apply(c, "web", paused(true))
		plantest.Expect(t, "paused", history(c), "1:v1=5 2:v2=1")
		plantest.Expect(t, "reason", reason(c, appsv1.DeploymentProgressing), reasonPaused)
		plantest.Apply(c, "web", paused(false))
		plantest.Expect(t, "resumed", history(c), "1:v1=0 2:v2=5")
	})
}

func TestOnlyTheSecondStepWaits(t *testing.T) {
	c := start(t, 1, replicas(5), bounds("1", "0"))
	plantest.Edit(c, "web", image("v2"))
	c.Advance(3500 * time.Millisecond) // five starts of at most 450 ms, and one soak
	plantest.Expect(t, "ReplicaSets", history(c), "1:v1=0 2:v2=5")
}

func TestMinReadySecondsPacesEveryStep(t *testing.T) {
	c := start(t, 1, replicas(3), func(d *appsv1.Deployment) { d.Spec.MinReadySeconds = 10 })
	plantest.Edit(c, "web", image("v2"))
	c.Advance(15 * time.Second)
	plantest.Expect(t, "ReplicaSets", history(c), "1:v1=2 2:v2=2")
}

func TestProgressDeadline(t *testing.T) {
	c := start(t, 1, replicas(3), func(d *appsv1.Deployment) { d.Spec.ProgressDeadlineSeconds = new(int32(30)) })
	plantest.Edit(c, "web", image(plantest.NeverReady))
	c.Advance(29 * time.Second)
	plantest.Expect(t, "before", reason(c, appsv1.DeploymentProgressing), reasonProgressed)
	c.Advance(3 * time.Second)
	plantest.Expect(t, "after", reason(c, appsv1.DeploymentProgressing), reasonTimedOut)
	plantest.Expect(t, "available", reason(c, appsv1.DeploymentAvailable), "MinimumReplicasAvailable")

	c.Observe = func(_, after view.Object) {
		if d, is := after.(*appsv1.Deployment); is && d.Status.ObservedGeneration == d.Generation && reason(c, appsv1.DeploymentProgressing) == reasonTimedOut {
			t.Fatal("the undo inherits the timeout, so that `rollout status` fails")
		}
	}
	plantest.Apply(c, "web", image("v1"))
	plantest.Expect(t, "undone", reason(c, appsv1.DeploymentProgressing), reasonComplete)
	plantest.Expect(t, "revision", web(c).Annotations[revisionKey], "3")
}

func TestRolloutEndsWithANodeSilent(t *testing.T) {
	c := start(t, 1, replicas(6))
	c.SetNodeReady("node3", corev1.ConditionUnknown)
	plantest.Apply(c, "web", image("v2"))
	plantest.Expect(t, "reason", reason(c, appsv1.DeploymentProgressing), reasonComplete)
	plantest.Expect(t, "old pods", len(c.Pods(plantest.Runs("v1"))), 0)
}

func TestRecreateKeepsASilentNodesPod(t *testing.T) {
	c := start(t, 1, recreate)
	c.SetNodeReady(c.Pods()[0].Spec.NodeName, corev1.ConditionUnknown)
	plantest.Apply(c, "web", replicas(1), image("v2"))
	plantest.Expect(t, "pods", []int{len(c.Pods()), len(c.Pods(plantest.Runs("v1")))}, []int{1, 1})
}

func TestHashCollision(t *testing.T) {
	c := start(t, 1)
	next := web(c).DeepCopy()
	image("v2")(next)
	name, _ := revision.Name("web", &next.Spec.Template, nil)
	other := plantest.Template("other")
	c.Create(&appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: plantest.Selector(), Template: other}})
	plantest.Apply(c, "web", image("v2"))
	plantest.Expect(t, "ReplicaSets", history(c), "1:v1=0 2:v2=1 :other=0")
	plantest.Expect(t, "collisions", *web(c).Status.CollisionCount, 1)
}

func TestRefusalsShowAsConditions(t *testing.T) {
	for kind, want := range map[string]string{"Pod": reasonCreated + " FailedCreate", "ReplicaSet": reasonCreateError + " "} {
		c := start(t, 1)
		c.Refuse = func(write plan.Write) bool { return write.Verb == plan.Create && view.KeyOf(write.Object).Kind == kind }
		conditions := func() string {
			return reason(c, appsv1.DeploymentProgressing) + " " + reason(c, appsv1.DeploymentReplicaFailure)
		}
		plantest.Edit(c, "web", image("v2"))
		c.Advance(5 * time.Second)
		plantest.Expect(t, kind+" refused", conditions(), want)
		c.Refuse = nil
		c.Finish()
		plantest.Expect(t, kind+" accepted", conditions(), reasonComplete+" ")
	}
}
