package budget

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan/plantest"
)

// sevenPods is a Deployment of 7 in mid-rollout, with p0 alone on n2.
func sevenPods(t *testing.T, bound string) *plantest.Cluster {
	const selector = `spec: {selector: {matchLabels: {app: web}}}`
	c := plantest.New(t, Controller())
	c.Node("n1")
	c.Node("n2")
	plantest.Put[*appsv1.Deployment](c, "web", selector, `spec: {replicas: 7}`)
	for i := range 7 {
		set := fmt.Sprint("web-", i%2)
		plantest.Put[*appsv1.ReplicaSet](c, set, selector, `spec: {replicas: 4}`, plantest.OwnedBy("apps/v1", "Deployment", "web"))
		c.Pod(fmt.Sprint("p", i), fmt.Sprint("n", 2-min(i, 1)), plantest.Running, `metadata: {labels: {app: web}}`, plantest.OwnedBy("apps/v1", "ReplicaSet", set))
	}
	plantest.Put[*policyv1.PodDisruptionBudget](c, "web", selector, "spec: {"+bound+"}")
	return c
}

func summary(c *plantest.Cluster) string {
	c.Settle()
	s := plantest.Get[*policyv1.PodDisruptionBudget](c, "web").Status
	return fmt.Sprintf("%d of %d healthy, %d needed, %d spare: %s", s.CurrentHealthy, s.ExpectedPods, s.DesiredHealthy, s.DisruptionsAllowed, s.Conditions[0].Reason)
}

func TestBounds(t *testing.T) {
	for bound, want := range map[string]string{
		"minAvailable: 5":     "7 of 7 healthy, 5 needed, 2 spare: SufficientPods",
		"minAvailable: 50%":   "7 of 7 healthy, 4 needed, 3 spare: SufficientPods",
		"maxUnavailable: 50%": "7 of 7 healthy, 3 needed, 4 spare: SufficientPods",
		"maxUnavailable: 0":   "7 of 7 healthy, 7 needed, 0 spare: InsufficientPods",
		"maxUnavailable: 9":   "7 of 7 healthy, 0 needed, 7 spare: SufficientPods",
	} {
		plantest.Expect(t, bound, summary(sevenPods(t, bound)), want)
	}
}

func TestWhichPodsCount(t *testing.T) {
	c := sevenPods(t, "minAvailable: 2")
	plantest.Put[*corev1.Node](c, "n2", `status: {conditions: [{type: Ready, status: Unknown}]}`)
	plantest.Put[*corev1.Pod](c, "p1", plantest.Unready)
	plantest.Delete[*corev1.Pod](c, "p2", metav1.DeleteOptions{})
	plantest.Put[*policyv1.PodDisruptionBudget](c, "web", `status: {disruptedPods: {p3: "2030-01-01T00:00:00Z"}}`)
	plantest.Expect(t, "status", summary(c), "3 of 6 healthy, 2 needed, 1 spare: SufficientPods")
	c.Advance(deletionPatience)
	plantest.Expect(t, "once the eviction has lapsed", summary(c), "4 of 6 healthy, 2 needed, 2 spare: SufficientPods")
}

func TestAWorkloadWithNoSizeAllowsNothing(t *testing.T) {
	c := sevenPods(t, "maxUnavailable: 1")
	plantest.Put[*corev1.Pod](c, "p1", plantest.OwnedBy("apps/v1", "DaemonSet", "logs"))
	plantest.Expect(t, "status", summary(c), "7 of 0 healthy, 0 needed, 0 spare: SyncFailed")
}
