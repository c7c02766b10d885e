package statefulset

import (
	"encoding/json"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"coracle/controlplane/annotations"
	"coracle/controlplane/plan/plantest"
)

func annotate(key, value string) change {
	return func(s *appsv1.StatefulSet) { annotations.Set(s, key, value) }
}

var canaryOfOne = annotate(annotations.CanaryKey, "30%,1h")

func TestCanary(t *testing.T) {
	plantest.Seeds(t, 10, func(t *testing.T, seed uint64) {
		c := start(t, seed, annotate(annotations.CanaryKey, "30%,20m,60%,20m"))
		c.CrashRate = 0.2
		plantest.Apply(c, "web", image("v2"))
		c.Remove(plantest.Get[*corev1.Pod](c, "web-0"))
		c.Finish()
		plantest.Expect(t, "first share", images(c), "0:v1 1:v1 2:v2")
		c.Advance(11 * time.Minute)
		plantest.Expect(t, "second share", images(c), "0:v1 1:v2 2:v2")
		c.Advance(20 * time.Minute)
		plantest.Expect(t, "end", images(c), "0:v2 1:v2 2:v2")
		plantest.Apply(c, "web", image("v1"))
		plantest.Expect(t, "an undo skips the steps", images(c), "0:v1 1:v1 2:v1")
	})
}

func TestCanaryDoesNotHoldUpAFirstFix(t *testing.T) {
	c := start(t, 1, canaryOfOne, image(plantest.NeverReady))
	plantest.Apply(c, "web", image("v2"))
	plantest.Expect(t, "pods", images(c), "0:v2 1:v2 2:v2")
}

func TestRollback(t *testing.T) {
	for bad, setting := range map[string]change{
		plantest.Crashes: replicas(3), plantest.CrashesLate: replicas(3), plantest.NeverReady: parallel, plantest.Sickens: canaryOfOne,
	} {
		c := start(t, 1, setting, annotate(annotations.RollbackKey, "auto"))
		plantest.Apply(c, "web", image(bad))
		c.Advance(time.Hour)
		plantest.Expect(t, bad, images(c), "0:v1 1:v1 2:v1")
		plantest.Expect(t, bad+" rollbacks", len(c.Said("RolledBack")), 1)
	}
}

func TestUndoOfARevisionThatFailedAfterItsRollout(t *testing.T) {
	for _, bad := range []string{plantest.CrashesLate, plantest.Sickens} {
		c := start(t, 1)
		plantest.Apply(c, "web", image(bad))
		plantest.Expect(t, "rolled out", len(c.Pods(plantest.Runs(bad))), 3)
		plantest.Apply(c, "web", image("v1"))
		plantest.Expect(t, bad, images(c), "0:v1 1:v1 2:v1")
	}
}

// undoTo does what `kubectl rollout undo --to-revision` does.
func undoTo(t *testing.T, c *plantest.Cluster, number int64) change {
	return func(s *appsv1.StatefulSet) {
		for _, stored := range plantest.All[*appsv1.ControllerRevision](c) {
			if stored.Revision == number {
				live, _ := json.Marshal(s)
				patched, err := strategicpatch.StrategicMergePatch(live, stored.Data.Raw, s)
				*s = appsv1.StatefulSet{}
				plantest.Expect(t, "errors", []error{err, json.Unmarshal(patched, s)}, []error{nil, nil})
			}
		}
	}
}

func TestUndoToAnUnfinishedRevisionSkipsTheSteps(t *testing.T) {
	c := start(t, 1, canaryOfOne)
	plantest.Apply(c, "web", image("v2"), image("v3"), image("v2"))
	plantest.Expect(t, "an edit takes them", images(c), "0:v1 1:v1 2:v2")
	plantest.Apply(c, "web", undoTo(t, c, 4))
	plantest.Expect(t, "as does an undo that changes nothing", images(c), "0:v1 1:v1 2:v2")
	plantest.Apply(c, "web", undoTo(t, c, 3))
	plantest.Expect(t, "an undo", images(c), "0:v3 1:v3 2:v3")
	plantest.Apply(c, "web", image("v4"))
	plantest.Expect(t, "the next edit", images(c), "0:v3 1:v3 2:v4")
}

func TestCanaryWaitRunsOnThroughARestart(t *testing.T) {
	c := start(t, 1, annotate(annotations.CanaryKey, "30%,10m"))
	plantest.Apply(c, "web", image("v2"))
	c.Restart()
	c.Advance(6 * time.Minute)
	plantest.Expect(t, "pods", images(c), "0:v2 1:v2 2:v2")
}

func TestALonePodThatCrashedAtOnceIsNothingToGoBackTo(t *testing.T) {
	c := start(t, 1, func(s *appsv1.StatefulSet) { s.Spec.Replicas = new(int32(1)) })
	plantest.Apply(c, "web", image(plantest.Crashes))
	plantest.Edit(c, "web", func(s *appsv1.StatefulSet) {
		annotate(annotations.RollbackKey, "auto")(s)
		image(plantest.NeverReady)(s)
	})
	c.Advance(time.Hour)
	plantest.Expect(t, "pods", images(c), "0:v1")
}
