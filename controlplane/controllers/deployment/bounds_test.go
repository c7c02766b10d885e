package deployment

import (
	"math"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"coracle/controlplane/annotations"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// limits works out a spec's most pods and fewest available ones, as documented.
func limits(spec appsv1.DeploymentSpec) (ceiling, floor int) {
	n := int(*spec.Replicas)
	surge, _ := intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxSurge, n, true)
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(spec.Strategy.RollingUpdate.MaxUnavailable, n, false)
	if surge+unavailable == 0 {
		unavailable = 1
	}
	return n + surge, n - unavailable
}

func randomBounds(c *plantest.Cluster) change {
	return plantest.Pick(c, bounds("25%", "25%"), bounds("1", "0"), bounds("0", "1"), bounds("100%", "0"), bounds("2", "50%"), bounds("0", "10%"))
}

// editAtRandom edits without waiting for the last edit to take effect. It calls
// edited after each edit, and settled whenever it has waited after all.
func editAtRandom(c *plantest.Cluster, strategy func() change, edited, settled func()) {
	c.CrashRate = 0.05
	for range 15 {
		anImage := image(plantest.Pick(c, "v1", "v2", "v3", plantest.NeverReady))
		plantest.Edit(c, "web", plantest.Pick(c, anImage, anImage, replicas(c.Random.Int32N(9)), paused(c.Random.IntN(3) == 0), strategy()))
		edited()
		if c.Steps(c.Random.IntN(20)); c.Random.IntN(2) == 0 {
			c.Advance(time.Duration(c.Random.IntN(2500)) * time.Millisecond)
		}
		if c.Random.IntN(3) == 0 {
			c.Finish()
			settled()
		}
	}
	plantest.Edit(c, "web", paused(false))
	plantest.Apply(c, "web", image("last"))
}

func expectComplete(t *testing.T, c *plantest.Cluster) {
	want := int(*web(c).Spec.Replicas)
	plantest.Expect(t, "pods, and those of the last image", []int{len(c.Pods()), len(c.Pods(plantest.Serving, plantest.Runs("last")))}, []int{want, want})
	plantest.Expect(t, "reason", reason(c, appsv1.DeploymentProgressing), reasonComplete)
}

func TestNoEditsBreakTheBounds(t *testing.T) {
	plantest.Seeds(t, 60, func(t *testing.T, seed uint64) {
		c := start(t, seed, replicas(5))
		if seed%2 == 1 {
			plantest.Apply(c, "web", annotate(annotations.CanaryKey, "20%,1s,60%"))
		}
		// A plan may be for any spec since the cluster was last at rest.
		var ceiling, floor int
		edited := func() {
			most, fewest := limits(web(c).Spec)
			ceiling, floor = max(ceiling, most), min(floor, fewest)
		}
		settled := func() {
			ceiling, floor = len(c.Pods()), math.MaxInt
			edited()
		}
		settled()
		c.Observe = func(before, after view.Object) {
			if active := len(c.Pods(podstate.Active)); plantest.Born(before, after) != nil && active > ceiling {
				t.Fatalf("%d pods, above %d: %s", active, ceiling, history(c))
			}
			if gone := plantest.Condemned(before, after); gone != nil && plantest.Serving(gone) && len(c.Pods(plantest.Serving)) < floor {
				t.Fatalf("%d pods serve, below %d: %s", len(c.Pods(plantest.Serving)), floor, history(c))
			}
		}
		editAtRandom(c, func() change { return randomBounds(c) }, edited, settled)
		expectComplete(t, c)
	})
}

func TestRecreateNeverRunsTwoVersions(t *testing.T) {
	plantest.Seeds(t, 40, func(t *testing.T, seed uint64) {
		c := start(t, seed, replicas(3), recreate)
		c.Observe = func(before, after view.Object) {
			if pod := plantest.Born(before, after); pod != nil && len(c.Pods(plantest.Runs(pod.Spec.Containers[0].Image))) < len(c.Pods()) {
				t.Fatalf("two versions run: %s", history(c))
			}
		}
		editAtRandom(c, func() change { return recreate }, func() {}, func() {})
		expectComplete(t, c)
	})
}
