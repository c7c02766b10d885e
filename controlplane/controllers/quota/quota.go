// Package quota keeps each ResourceQuota's status. Admission does not depend on it.
package quota

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"coracle/controlplane/admission/quota"
	"coracle/controlplane/plan"
)

// Controller returns the controller.
func Controller() plan.Controller { return plan.For("resourcequota-controller", planQuota) }

func planQuota(pass plan.Pass, stored *corev1.ResourceQuota) (p plan.Plan) {
	counted := stored.DeepCopy()
	counted.Status.Hard = counted.Spec.Hard.DeepCopy()
	counted.Status.Used, p.Recheck = quota.Count(pass.View, stored, pass.Now)
	if !equality.Semantic.DeepEqual(counted.Status, stored.Status) {
		p.Do(plan.UpdateStatus, counted)
	}
	return p
}
