package diagnosis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"coracle/internal/localvolume"
)

// moment is how long the cluster's own controllers get for a step.
const moment = 5 * time.Second

const claimProtection = "kubernetes.io/pvc-protection"

// ownFinalizers are those that the cluster removes by itself.
var ownFinalizers = []string{
	metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents, batchv1.JobTrackingFinalizer, claimProtection,
	"kubernetes.io/pv-protection", localvolume.Finalizer, "customresourcecleanup.apiextensions.k8s.io",
}

func (e *exam) deletion(object Object) []Finding {
	waited := e.since(*object.GetDeletionTimestamp())
	if pod, ok := object.(*corev1.Pod); ok && e.stranded(pod) {
		return e.aboutPod(pod, e.waitsForNode(pod, pod.Spec.NodeName))
	}
	var own, foreign []string
	for _, finalizer := range object.GetFinalizers() {
		if slices.Contains(ownFinalizers, finalizer) {
			own = append(own, finalizer)
		} else {
			foreign = append(foreign, finalizer)
		}
	}
	f := Finding{Reason: "Finalizer", Problem: "its deletion is held", root: string(object.GetUID())}
	if grace := object.GetDeletionGracePeriodSeconds(); foreign != nil && (waited >= 0 || grace == nil || *grace == 0) {
		f.Cause = fmt.Sprintf("nothing has removed finalizer %s in %s", strings.Join(foreign, ", "), duration.HumanDuration(max(waited, 0)))
		f.Details = []string{"start the controller that owns it, or skip its clean-up with the fix"}
		f.Fix, f.root = e.merge(object, own, "metadata", "finalizers"), fmt.Sprint(object.GetNamespace(), foreign)
		return about(object, f)
	}
	if slices.Contains(own, claimProtection) {
		if f, used := e.claimInUse(object); used {
			return about(object, f)
		}
	}
	inside := each(e, e.children[object.GetUID()])
	if kindOf(object) == "Namespace" {
		inside = e.everything(object.GetName())
	}
	if found := because(object, "is being deleted", inside); len(found) > 0 {
		return found
	}
	if waited < patience {
		return note(e.workload(object), "waits for a deletion to finish")
	}
	f.Cause = fmt.Sprintf("it has waited %s for %s", duration.HumanDuration(waited), cmp.Or(strings.Join(own, ", "), "what it holds to stop"))
	f.Fix = e.do("describe", object)
	return about(object, f)
}
