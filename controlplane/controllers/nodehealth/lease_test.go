package nodehealth

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/plan/plantest"
)

func TestALeaseIsWrittenOnlyWhenItsNodeTurnsReady(t *testing.T) {
	c := plantest.New(t, LeaseController())
	plantest.Put[*corev1.Namespace](c, corev1.NamespaceNodeLease)
	c.Node("n1")
	for _, status := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionUnknown, corev1.ConditionTrue} {
		c.SetNodeReady("n1", status)
		c.Advance(time.Hour)
	}
	plantest.Expect(t, "writes", len(c.Writes), 2)
	plantest.Expect(t, "age", c.Now.Sub(plantest.All[*coordinationv1.Lease](c)[0].Spec.RenewTime.Time), time.Hour)
}
