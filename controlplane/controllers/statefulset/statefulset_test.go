package statefulset

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/controllers/garbage"
	"coracle/controlplane/kinds"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

type change = func(*appsv1.StatefulSet)

func image(name string) change {
	return func(s *appsv1.StatefulSet) { s.Spec.Template.Spec.Containers[0].Image = name }
}
func replicas(n int32) change { return func(s *appsv1.StatefulSet) { s.Spec.Replicas = &n } }
func partition(n int32) change {
	return func(s *appsv1.StatefulSet) { s.Spec.UpdateStrategy.RollingUpdate.Partition = &n }
}
func startAt(n int32) change {
	return func(s *appsv1.StatefulSet) { s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: n} }
}
func parallel(s *appsv1.StatefulSet) { s.Spec.PodManagementPolicy = appsv1.ParallelPodManagement }
func onDelete(s *appsv1.StatefulSet) {
	s.Spec.UpdateStrategy = appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
}
func twoAtATime(s *appsv1.StatefulSet) {
	s.Spec.UpdateStrategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(2))
}
func retention(whenDeleted, whenScaled appsv1.PersistentVolumeClaimRetentionPolicyType) change {
	return func(s *appsv1.StatefulSet) {
		s.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: whenDeleted, WhenScaled: whenScaled}
	}
}

func start(t *testing.T, seed uint64, changes ...change) *plantest.Cluster {
	c := plantest.WithAgents(t, seed, Controller(), garbage.Controller(kinds.All()))
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.StatefulSetSpec{
		Replicas: new(int32(3)), ServiceName: "peers", Selector: plantest.Selector(), Template: plantest.Template("v1"),
		VolumeClaimTemplates: []corev1.PersistentVolumeClaim{plantest.Claim("data")},
	}}
	plantest.Launch(c, set, changes...)
	return c
}

func web(c *plantest.Cluster) *appsv1.StatefulSet { return plantest.Get[*appsv1.StatefulSet](c, "web") }

// images describes each pod as ordinal:image.
func images(c *plantest.Cluster) string {
	var pods []string
	for _, pod := range c.Pods() {
		pods = append(pods, fmt.Sprintf("%d:%s", ordinalOf("web", pod.Name), pod.Spec.Containers[0].Image))
	}
	return strings.Join(pods, " ")
}

func TestEditsEndIn(t *testing.T) {
	bad := image(plantest.NeverReady)
	for name, test := range map[string]struct {
		first, then []change
		want        string
	}{
		"ordered waits":         {[]change{bad}, nil, "0:never-ready"},
		"parallel does not":     {[]change{bad, parallel}, nil, "0:never-ready 1:never-ready 2:never-ready"},
		"bad from the start":    {[]change{bad}, []change{image("v2")}, "0:v2 1:v2 2:v2"},
		"all bad in parallel":   {[]change{bad, parallel}, []change{image("v2")}, "0:v2 1:v2 2:v2"},
		"a bad update stops":    {nil, []change{bad}, "0:v1 1:v1 2:never-ready"},
		"and so does a crash":   {nil, []change{image(plantest.Crashes)}, "0:v1 1:v1 2:crashes"},
		"undo frees it":         {nil, []change{bad, image("v1")}, "0:v1 1:v1 2:v1"},
		"partition":             {nil, []change{partition(2), image("v2")}, "0:v1 1:v1 2:v2"},
		"regrown below it":      {nil, []change{partition(2), image("v2"), replicas(1), replicas(3)}, "0:v1 1:v1 2:v2"},
		"on delete":             {[]change{onDelete}, []change{image("v2"), replicas(4)}, "0:v1 1:v1 2:v1 3:v2"},
		"start ordinal":         {nil, []change{startAt(2)}, "2:v1 3:v1 4:v1"},
		"two at a time":         {[]change{parallel}, []change{twoAtATime, bad}, "0:v1 1:never-ready 2:never-ready"},
		"stuck, scaled to zero": {nil, []change{bad, replicas(0)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 1, test.first...)
			plantest.Apply(c, "web", test.then...)
			plantest.Expect(t, "pods", images(c), test.want)
		})
	}
}

func TestIdentity(t *testing.T) {
	c := start(t, 1)
	c.Remove(plantest.Get[*corev1.Pod](c, "web-1"))
	c.Finish()
	pod := plantest.Get[*corev1.Pod](c, "web-1")
	plantest.Expect(t, "identity", []string{pod.Spec.Hostname, pod.Spec.Subdomain, pod.Labels[appsv1.PodIndexLabel], pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName},
		[]string{"web-1", "peers", "1", "data-web-1"})
	plantest.Expect(t, "event", c.Said("SuccessfulCreate")[3], "create Pod web-1 in StatefulSet web successful")
}

func TestRevisions(t *testing.T) {
	c := start(t, 1, func(s *appsv1.StatefulSet) { s.Spec.RevisionHistoryLimit = new(int32(1)) })
	plantest.Apply(c, "web", image("v2"), image("v3"), image("v2"))
	numbers := map[int64]bool{}
	for _, revision := range plantest.All[*appsv1.ControllerRevision](c) {
		numbers[revision.Revision] = revision.Name == web(c).Status.CurrentRevision
	}
	plantest.Expect(t, "revisions, and which is current", numbers, map[int64]bool{3: false, 4: true})
}

func TestSilentNodesPodStays(t *testing.T) {
	c := start(t, 1)
	pod := plantest.Get[*corev1.Pod](c, "web-2")
	c.SetNodeReady(pod.Spec.NodeName, corev1.ConditionUnknown)
	plantest.Apply(c, "web", image("v2"))
	plantest.Expect(t, "pod", plantest.Get[*corev1.Pod](c, "web-2").UID, pod.UID)
	plantest.Expect(t, "status.replicas", web(c).Status.Replicas, 2)
}

func TestClaimRetention(t *testing.T) {
	const all = "[data-web-0 data-web-1 data-web-2]"
	for name, test := range map[string]struct {
		first, later    change
		scaled, deleted string
	}{
		"retain":          {retention("Retain", "Retain"), replicas(1), all, all},
		"when scaled":     {retention("Retain", "Delete"), replicas(1), "[data-web-0]", "[data-web-0]"},
		"when deleted":    {retention("Delete", "Retain"), replicas(1), all, "[]"},
		"second thoughts": {retention("Delete", "Retain"), retention("Retain", "Retain"), all, all},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 1, test.first)
			plantest.Apply(c, "web", image("v2"), replicas(1), test.later)
			plantest.Expect(t, "claims after scaling", fmt.Sprint(plantest.Names[*claim](c)), test.scaled)
			c.Remove(web(c))
			c.Finish()
			plantest.Expect(t, "claims after deletion", fmt.Sprint(plantest.Names[*claim](c)), test.deleted)
		})
	}
}

func TestNoEditsBreakTheOrder(t *testing.T) {
	plantest.Seeds(t, 60, func(t *testing.T, seed uint64) {
		c := start(t, seed)
		c.CrashRate = 0.05
		c.Observe = func(before, after view.Object) { checkOrder(t, c, before, after) }
		for range 15 {
			plantest.Edit(c, "web", plantest.Pick(c, image(plantest.Pick(c, "v1", "v2", "v3", plantest.NeverReady)), replicas(c.Random.Int32N(6)), partition(c.Random.Int32N(3))))
			c.Advance(time.Duration(c.Random.IntN(3000)) * time.Millisecond)
			if pods := c.Pods(); len(pods) > 0 && c.Random.IntN(4) == 0 {
				c.Remove(plantest.Pick(c, pods...))
			}
		}
		plantest.Apply(c, "web", partition(0), replicas(4), image("last"))
		plantest.Expect(t, "pods", images(c), "0:last 1:last 2:last 3:last")
		plantest.Expect(t, "current revision", web(c).Status.CurrentRevision, web(c).Status.UpdateRevision)
	})
}

// checkOrder holds a change to OrderedReady's promises.
func checkOrder(t *testing.T, c *plantest.Cluster, before, after view.Object) {
	serves := func(ordinal int) bool {
		pod := plantest.Get[*corev1.Pod](c, fmt.Sprint("web-", ordinal))
		return pod != nil && plantest.Serving(pod)
	}
	want := int(*web(c).Spec.Replicas)
	if pod := plantest.Born(before, after); pod != nil {
		for below := range ordinalOf("web", pod.Name) {
			if !serves(below) {
				t.Fatalf("%s was made before web-%d served", pod.Name, below)
			}
		}
	}
	gone := plantest.Condemned(before, after)
	if gone == nil || !plantest.Serving(gone) {
		return
	}
	ordinal := ordinalOf("web", gone.Name)
	for other := range want {
		if other != ordinal && !serves(other) {
			t.Fatalf("%s was deleted while web-%d did not serve", gone.Name, other)
		}
	}
	for _, pod := range c.Pods() {
		if other := ordinalOf("web", pod.Name); other > ordinal && (other >= want || !plantest.Runs(web(c).Spec.Template.Spec.Containers[0].Image)(pod)) {
			t.Fatalf("%s was deleted before %s", gone.Name, pod.Name)
		}
	}
}
