package replicaset

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

var web = metav1.ObjectMeta{Name: "web"}

func newSet(replicas int32, template corev1.PodTemplateSpec) *appsv1.ReplicaSet {
	return &appsv1.ReplicaSet{ObjectMeta: web, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: plantest.Selector(), Template: template}}
}

func start(t *testing.T, objects ...view.Object) *plantest.Cluster {
	c := plantest.WithAgents(t, 1, Controller(), ReplicationController(), StrandedController())
	for _, object := range objects {
		c.Create(object)
	}
	c.Finish()
	return c
}

func status(c *plantest.Cluster) appsv1.ReplicaSetStatus {
	return plantest.Get[*appsv1.ReplicaSet](c, "web").Status
}

func scale(c *plantest.Cluster, replicas int32) {
	plantest.Edit(c, "web", func(rs *appsv1.ReplicaSet) { rs.Spec.Replicas = &replicas })
	c.Finish()
}

func TestAdoptsAndReleases(t *testing.T) {
	template := plantest.Template("v1")
	template.Name = "stray"
	c := start(t, &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}, newSet(2, plantest.Template("v1")))
	plantest.Expect(t, "pods", len(c.Pods()), 2)
	plantest.Expect(t, "owner", metav1.GetControllerOf(plantest.Get[*corev1.Pod](c, "stray")).Name, "web")

	plantest.Edit(c, "stray", func(pod *corev1.Pod) { pod.Labels["app"] = "other" })
	c.Finish()
	plantest.Expect(t, "pods", len(c.Pods()), 3)
	plantest.Expect(t, "owners", len(plantest.Get[*corev1.Pod](c, "stray").OwnerReferences), 0)
	plantest.Expect(t, "available", status(c).AvailableReplicas, 2)
}

func TestReplicationController(t *testing.T) {
	c := start(t, &corev1.ReplicationController{ObjectMeta: web, Spec: corev1.ReplicationControllerSpec{Replicas: new(int32(2)), Template: new(plantest.Template("v1"))}})
	c.Remove(c.Pods()[0])
	c.Finish()
	plantest.Expect(t, "ready", plantest.Get[*corev1.ReplicationController](c, "web").Status.ReadyReplicas, 2)
	plantest.Expect(t, "owner's API version", c.Pods()[0].OwnerReferences[0].APIVersion, "v1")
}

func TestScaleDownSparesCostlyPods(t *testing.T) {
	c := start(t, newSet(5, plantest.Template("v1")))
	costly := c.Pods()[0].Name
	plantest.Edit(c, costly, func(pod *corev1.Pod) { pod.Annotations = map[string]string{corev1.PodDeletionCost: "10"} })
	scale(c, 1)
	plantest.Expect(t, "pods", plantest.Names[*corev1.Pod](c), []string{costly})
}

func TestSilentNodeIsCoveredAndTakenBack(t *testing.T) {
	c := start(t, newSet(6, plantest.Template("v1")))
	stranded := len(c.Pods(plantest.On("node3")))
	if stranded == 0 {
		t.Fatal("node3 has no pod")
	}
	c.SetNodeReady("node3", corev1.ConditionUnknown)
	c.Advance(time.Second)
	plantest.Expect(t, "serving", len(c.Pods(plantest.Serving)), 6)
	plantest.Expect(t, "status.replicas", status(c).Replicas, 6)
	c.Finish()

	c.Observe = func(_, _ view.Object) {
		if serving := len(c.Pods(plantest.Serving)); serving < 6 {
			t.Fatalf("only %d pods serve", serving)
		}
	}
	c.SetNodeReady("node3", corev1.ConditionTrue)
	c.Finish()
	plantest.Expect(t, "pods", len(c.Pods()), 6)
	plantest.Expect(t, "pods on node3", len(c.Pods(plantest.On("node3"))), stranded)
}

func TestDeletedStrandedPodLeavesAtOnce(t *testing.T) {
	c := start(t, newSet(6, plantest.Template("v1")))
	c.SetNodeReady("node3", corev1.ConditionUnknown)
	c.Finish()
	scale(c, 0)
	plantest.Expect(t, "pods", len(c.Pods()), 0)
}

func TestWhenASilentNodesPodIsReplaced(t *testing.T) {
	tolerate := func(seconds *int64) func(*corev1.PodSpec) {
		return func(spec *corev1.PodSpec) {
			spec.Tolerations = []corev1.Toleration{{
				Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds,
			}}
		}
	}
	const never = time.Hour
	for name, test := range map[string]struct {
		change func(*corev1.PodSpec)
		after  time.Duration
	}{
		"own toleration":          {tolerate(new(int64(20))), 20 * time.Second},
		"own toleration of 300 s": {tolerate(new(int64(300))), 300 * time.Second},
		"endless toleration":      {tolerate(nil), never},
		"pinned by name":          {func(spec *corev1.PodSpec) { spec.NodeName = "node1" }, never},
		"local volume": {func(spec *corev1.PodSpec) {
			spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
				PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
			}}}
		}, never},
	} {
		t.Run(name, func(t *testing.T) {
			template := plantest.Template("v1")
			test.change(&template.Spec)
			claim := plantest.Claim("data")
			claim.Spec.VolumeName = "folder"
			c := start(t, &claim, newSet(1, template), &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "folder"}, Spec: corev1.PersistentVolumeSpec{
				AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests,
				PersistentVolumeSource: corev1.PersistentVolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/data"}},
			}})
			c.SetNodeReady("node1", corev1.ConditionUnknown)
			c.Advance(test.after - 2*time.Second)
			plantest.Expect(t, "pods before", len(c.Pods()), 1)
			c.Advance(3 * time.Second)
			plantest.Expect(t, "replaced", len(c.Pods()) == 2, test.after != never)
		})
	}
}

func TestAdmissionsTolerationDelaysNothing(t *testing.T) {
	c := start(t, newSet(1, plantest.Template("v1")))
	plantest.Edit(c, c.Pods()[0].Name, func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{
			Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(300)),
		}}
	})
	c.SetNodeReady("node1", corev1.ConditionUnknown)
	c.Advance(0)
	plantest.Expect(t, "pods", len(c.Pods()), 2)
}

func TestRefusalShowsUntilItEnds(t *testing.T) {
	c := start(t)
	c.Refuse = func(write plan.Write) bool { return write.Verb == plan.Create }
	c.Create(newSet(2, plantest.Template("v1")))
	c.Advance(5 * time.Second)
	plantest.Expect(t, "conditions", len(status(c).Conditions), 1)
	plantest.Expect(t, "condition", status(c).Conditions[0].Reason+": "+status(c).Conditions[0].Message, "FailedCreate: no room")
	plantest.Expect(t, "event", c.Said("FailedCreate")[0], "Error creating: no room")
	c.Refuse = nil
	c.Finish()
	plantest.Expect(t, "conditions", len(status(c).Conditions), 0)
	plantest.Expect(t, "ready", status(c).ReadyReplicas, 2)
}

func TestFailingPodsAreMadeEverMoreSlowly(t *testing.T) {
	c := start(t)
	c.Create(newSet(1, plantest.Template(plantest.Fails)))
	c.Advance(time.Minute)
	if made := len(c.Pods()); made < 3 || made > 8 {
		t.Fatalf("made %d pods in a minute", made)
	}
}

func TestOnePassIsBounded(t *testing.T) {
	rs := newSet(2_000_000_000, plantest.Template("v1"))
	pass := plan.Pass{View: view.Of(rs), Subject: view.KeyOf(rs)}
	plantest.Expect(t, "writes", len(Controller().Plan(pass).Writes), podset.Batch(pass))
}
