package deployment

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/revision"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

func annotate(key, value string) change {
	return func(d *appsv1.Deployment) { annotations.Set(d, key, value) }
}

var autoRollback = annotate(annotations.RollbackKey, "auto")

func steps(text string) change { return annotate(annotations.CanaryKey, text) }

// undoTo does what `kubectl rollout undo` does.
func undoTo(c *plantest.Cluster, image string) change {
	sets := plantest.All[*appsv1.ReplicaSet](c)
	rs := sets[slices.IndexFunc(sets, func(rs *appsv1.ReplicaSet) bool { return rs.Spec.Template.Spec.Containers[0].Image == image })].DeepCopy()
	return func(d *appsv1.Deployment) {
		for _, key := range notInherited {
			if delete(rs.Annotations, key); d.Annotations[key] != "" {
				rs.Annotations[key] = d.Annotations[key]
			}
		}
		d.Annotations, d.Spec.Template = rs.Annotations, *revision.WithoutHash(rs.Spec.Template)
	}
}

func causes(c *plantest.Cluster) map[string]string {
	byRevision := map[string]string{}
	for _, rs := range plantest.All[*appsv1.ReplicaSet](c) {
		byRevision[rs.Annotations[revisionKey]] = rs.Annotations[annotations.ChangeCauseKey]
	}
	return byRevision
}

func TestCanaryTakesItsSteps(t *testing.T) {
	plantest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		c := start(t, seed, replicas(10), steps("25%,pause,50%,20m"))
		plantest.Expect(t, "a creation skips them", history(c), "1:v1=10")
		c.CrashRate = 0.2
		plantest.Apply(c, "web", randomBounds(c), image("v2"))
		plantest.Expect(t, "first share", history(c), "1:v1=7 2:v2=3")
		plantest.Expect(t, "paused", web(c).Spec.Paused, true)
		plantest.Apply(c, "web", replicas(4))
		plantest.Expect(t, "scaled down", history(c), "1:v1=3 2:v2=1")
		plantest.Apply(c, "web", paused(false), replicas(8))
		c.Advance(14 * time.Minute)
		plantest.Expect(t, "second share", history(c), "1:v1=4 2:v2=4")
		plantest.Expect(t, "a wait outlasts the progress deadline", reason(c, appsv1.DeploymentProgressing), reasonProgressed)
		c.Advance(2 * time.Minute)
		plantest.Expect(t, "end", history(c), "1:v1=0 2:v2=8")
		plantest.Expect(t, "timeouts", len(c.Said("RolledBack")), 0)
	})
}

func TestCanaryStartsAgainOrIsSkipped(t *testing.T) {
	c := start(t, 1, replicas(4), steps("25%,1h"))
	plantest.Apply(c, "web", image("v2"), image("v3"))
	plantest.Expect(t, "a new template", history(c), "1:v1=3 2:v2=0 3:v3=1")
	plantest.Apply(c, "web", undoTo(c, "v1"))
	plantest.Expect(t, "an undo", history(c), "2:v2=0 3:v3=0 4:v1=4")
	plantest.Apply(c, "web", image("v2"))
	plantest.Expect(t, "an untried template again", history(c), "3:v3=0 4:v1=3 5:v2=1")
	plantest.Apply(c, "web", undoTo(c, "v3"))
	plantest.Expect(t, "an undo to one", history(c), "4:v1=0 5:v2=0 6:v3=4")
}

func TestUndoKeepsTheSettings(t *testing.T) {
	c := start(t, 1, steps("50%"))
	plantest.Apply(c, "web", image("v2"), autoRollback, func(d *appsv1.Deployment) { delete(d.Annotations, annotations.CanaryKey) })
	plantest.Apply(c, "web", undoTo(c, "v1"))
	plantest.Expect(t, "rollback, canary", []bool{annotations.RollsBack(web(c)), annotations.Canary(web(c)) != nil}, []bool{true, false})
}

func TestRollback(t *testing.T) {
	for name, test := range map[string]struct {
		setting      change
		image, fault string
	}{
		"crash at start":          {replicas(4), plantest.Crashes, "keeps crashing"},
		"crash after the rollout": {replicas(4), plantest.CrashesLate, "keeps crashing"},
		"recreate":                {recreate, plantest.Crashes, "keeps crashing"},
		"never ready":             {replicas(4), plantest.NeverReady, "it exceeded its progress deadline"},
		"crash at a pause":        {steps("25%,pause"), plantest.CrashesLate, "keeps crashing"},
		"canary sickens":          {steps("25%,1m"), plantest.Sickens, "turned unready"},
	} {
		t.Run(name, func(t *testing.T) {
			plantest.Seeds(t, 5, func(t *testing.T, seed uint64) {
				c := start(t, seed, replicas(4), autoRollback, test.setting)
				c.CrashRate = 0.1
				plantest.Apply(c, "web", image(test.image))
				c.Advance(time.Hour)
				plantest.Expect(t, "ReplicaSets", history(c), "2:"+test.image+"=0 3:v1=4")
				said := c.Said("RolledBack")
				if len(said) != 1 || said[0][len(said[0])-len(test.fault):] != test.fault {
					t.Fatalf("said %q", said)
				}
			})
		})
	}
}

func TestRollbackSkipsRevisionsThatNeverWorked(t *testing.T) {
	c := start(t, 1, replicas(2), autoRollback)
	plantest.Apply(c, "web", image(plantest.NeverReady), image(plantest.Crashes))
	plantest.Expect(t, "ReplicaSets", history(c), "2:never-ready=0 3:crashes=0 4:v1=2")
}

func TestRollbackGoesBackOnlyOnce(t *testing.T) {
	c := start(t, 1, replicas(2))
	plantest.Apply(c, "web", image(plantest.CrashesLate), image("v3"), image(plantest.CrashesLate), recreate)
	plantest.Edit(c, "web", func(d *appsv1.Deployment) { image(plantest.Crashes)(d); autoRollback(d) })
	c.Advance(time.Hour)
	plantest.Expect(t, "rollbacks", len(c.Said("RolledBack")), 1)
	plantest.Expect(t, "image", web(c).Spec.Template.Spec.Containers[0].Image, plantest.CrashesLate)
}

func TestCanaryOutlivesItsNode(t *testing.T) {
	c := start(t, 1, replicas(4), autoRollback, steps("25%,10m"))
	plantest.Apply(c, "web", image("v2"))
	node := c.Pods(plantest.Runs("v2"))[0].Spec.NodeName
	c.SetNodeReady(node, corev1.ConditionUnknown)
	c.Advance(time.Minute)
	c.SetNodeReady(node, corev1.ConditionTrue)
	c.Advance(time.Hour)
	plantest.Expect(t, "ReplicaSets", history(c), "1:v1=0 2:v2=4")
}

func TestCrashAtStartKeepsTheBound(t *testing.T) {
	plantest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		c := start(t, seed, replicas(8))
		plantest.Apply(c, "web", plantest.Pick(c, bounds("25%", "25%"), bounds("1", "0"), bounds("0", "1"), bounds("100%", "0")))
		plantest.Edit(c, "web", func(d *appsv1.Deployment) { d.Spec.MinReadySeconds = int32(seed % 2) })
		c.Advance(time.Duration(c.Random.IntN(1000)) * time.Millisecond)
		_, floor := limits(web(c).Spec)
		c.Observe = func(_, _ view.Object) {
			if good := len(c.Pods(plantest.Serving, plantest.Runs("v1"))); good < floor {
				t.Fatalf("%d good pods, below %d", good, floor)
			}
		}
		plantest.Edit(c, "web", image(plantest.Crashes))
		c.Advance(time.Duration(c.Random.IntN(1200)) * time.Millisecond)
		plantest.Apply(c, "web", image(plantest.Pick(c, plantest.Crashes, plantest.NeverReady)))
	})
}

func TestChangeCause(t *testing.T) {
	c := start(t, 1, image("app:1"))
	plantest.Apply(c, "web", image("app:2"))
	plantest.Apply(c, "web", undoTo(c, "app:1"), image("app:3"), annotate(annotations.ChangeCauseKey, "mine"), image("app:4"))
	plantest.Expect(t, "causes", causes(c), map[string]string{
		"2": "image app: 1 -> 2", "3": "back to revision 1: image app: 2 -> 1", "4": "mine", "5": "mine",
	})
	plantest.Apply(c, "web", undoTo(c, "app:2"), image("app:5"))
	plantest.Expect(t, "a made-up cause is not inherited", causes(c)["7"], "image app: 2 -> 5")
}

func TestRollbackLeavesTheUsersPauseAlone(t *testing.T) {
	c := start(t, 1, replicas(4), autoRollback, steps("25%,pause,50%,1h"))
	plantest.Edit(c, "web", image(plantest.CrashesLate))
	c.Advance(3 * time.Second)
	plantest.Expect(t, "paused by its step", web(c).Spec.Paused, true)
	plantest.Edit(c, "web", paused(false))
	c.Settle()
	plantest.Apply(c, "web", paused(true))
	plantest.Expect(t, "rollbacks", len(c.Said("RolledBack")), 0)
}

func TestAnExportedManifestIsNoUndo(t *testing.T) {
	c := start(t, 1, replicas(4), steps("25%,1h"))
	plantest.Apply(c, "web", image("v2"))
	plantest.Apply(c, "web", undoTo(c, "v1"))
	exported := web(c).DeepCopy()
	for _, name := range []string{"v3", "v4"} {
		plantest.Apply(c, "web", func(d *appsv1.Deployment) { d.Annotations = exported.DeepCopy().Annotations; image(name)(d) })
		plantest.Expect(t, name+" pods", len(c.Pods(plantest.Runs(name))), 1)
	}
}

func TestCanaryWaitRunsOnThroughARestart(t *testing.T) {
	c := start(t, 1, replicas(4), steps("25%,10m"))
	plantest.Apply(c, "web", image("v2"))
	c.Restart()
	c.Advance(6 * time.Minute)
	plantest.Expect(t, "ReplicaSets", history(c), "1:v1=0 2:v2=4")
}

func TestALonePodThatCrashedAtOnceIsNothingToGoBackTo(t *testing.T) {
	c := start(t, 1, replicas(1), func(d *appsv1.Deployment) {
		d.Spec.Strategy = appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType}
	})
	plantest.Apply(c, "web", image(plantest.Crashes))
	plantest.Edit(c, "web", func(d *appsv1.Deployment) {
		annotations.Set(d, annotations.RollbackKey, "auto")
		image(plantest.NeverReady)(d)
	})
	c.Advance(time.Hour)
	plantest.Expect(t, "good pods", len(c.Pods(plantest.Serving, plantest.Runs("v1"))), 1)
}
