package job

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// ReleaseController takes the finalizer off the pods that no Job will count.
func ReleaseController() plan.Controller { return plan.For("job-pod-controller", planRelease) }

func planRelease(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	// Until a Job's pod is deleted the finalizer does no harm, so the Job need not be watched.
	if !tracked(pod) || pod.DeletionTimestamp == nil && metav1.GetControllerOfNoCopy(pod) != nil {
		return p
	}
	job, found := ownership.ControllerOf[*batchv1.Job](pass.View, pod)
	if !found || job.DeletionTimestamp != nil || Ending(job) != nil && !managedElsewhere(job) {
		p.Do(plan.Update, untracked(pod))
	}
	return p
}

func tracked(pod view.Object) bool {
	return slices.Contains(pod.GetFinalizers(), batchv1.JobTrackingFinalizer)
}

func untracked(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	pod.Finalizers = slices.DeleteFunc(pod.Finalizers, func(name string) bool { return name == batchv1.JobTrackingFinalizer })
	return pod
}

// tally records the pods that have ended since the last pass.
func (r *run) tally() {
	if r.status.UncountedTerminatedPods == nil {
		r.status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{}
	}
	uncounted, held := r.status.UncountedTerminatedPods, sets.New[types.UID]()
	for _, pod := range r.pods {
		if tracked(pod) {
			held.Insert(pod.UID)
		}
	}
	count := func(uids *[]types.UID, counter *int32) {
		before := len(*uids)
		*uids = slices.DeleteFunc(*uids, func(uid types.UID) bool { return !held.Has(uid) })
		*counter += int32(before - len(*uids))
	}
	count(&uncounted.Succeeded, &r.status.Succeeded)
	count(&uncounted.Failed, &r.status.Failed)
	if r.indexed() {
		r.tallyIndexes()
	}
	recorded, latest := sets.New(uncounted.Succeeded...).Insert(uncounted.Failed...), r.latestAttempts()
	for _, pod := range r.pods {
		switch {
		case !tracked(pod):
			continue
		case recorded.Has(pod.UID):
		case pod.Status.Phase == corev1.PodSucceeded:
			if !r.indexed() {
				uncounted.Succeeded = append(uncounted.Succeeded, pod.UID)
			}
		case !r.hasFailed(pod):
			continue
		case latest[r.indexOf(pod)] == pod && r.open(r.indexOf(pod)) && r.decided() == nil:
			// It holds its index's count of failures until its successor takes that over.
			if !r.ignores(pod) {
				r.unrecorded++
			}
			continue
		case !r.ignores(pod) && holding(r.status, batchv1.JobSuccessCriteriaMet) == nil:
			uncounted.Failed = append(uncounted.Failed, pod.UID)
		}
		r.released = append(r.released, pod)
	}
}

// tallyIndexes needs no uncounted step, since adding an index twice changes nothing.
func (r *run) tallyIndexes() {
	completions := int(ptr.Deref(r.job.Spec.Completions, 0))
	r.succeeded = parseIndexes(r.status.CompletedIndexes, completions)
	r.failed = parseIndexes(ptr.Deref(r.status.FailedIndexes, ""), completions)
	limit := r.job.Spec.BackoffLimitPerIndex
	for _, pod := range r.pods {
		index := r.indexOf(pod)
		switch {
		case !tracked(pod) || !r.open(index):
		case pod.Status.Phase == corev1.PodSucceeded:
			r.succeeded.add(index)
		case limit != nil && r.hasFailed(pod) && r.decided() == nil:
			if action, _ := r.policyFor(pod); action == batchv1.PodFailurePolicyActionFailIndex || r.attemptAfter(pod).failures > int(*limit) {
				r.failed.add(index)
			}
		}
	}
	r.status.CompletedIndexes, r.status.Succeeded = r.succeeded.String(), int32(r.succeeded.count())
	if limit != nil {
		r.status.FailedIndexes = new(r.failed.String())
	}
}

// open reports whether the index is one of the Job's and has not ended.
func (r *run) open(index int) bool {
	return index >= 0 && index < int(ptr.Deref(r.job.Spec.Completions, 0)) && !r.succeeded.has(index) && !r.failed.has(index)
}

// awaitsTerminating reports whether a deleted pod keeps its place until it has stopped.
func (r *run) awaitsTerminating() bool {
	return r.job.Spec.PodFailurePolicy != nil || ptr.Deref(r.job.Spec.PodReplacementPolicy, batchv1.TerminatingOrFailed) == batchv1.Failed
}

func (r *run) hasFailed(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && (stopped(pod) || pod.DeletionTimestamp != nil && !r.awaitsTerminating())
}

// stopped includes a pod that only finalizers keep in the API, whose node may never report again.
func stopped(pod *corev1.Pod) bool {
	return podstate.Finished(pod) || ptr.Deref(pod.DeletionGracePeriodSeconds, 1) == 0
}

func (r *run) successes() int32 {
	return r.status.Succeeded + int32(len(r.status.UncountedTerminatedPods.Succeeded))
}

func (r *run) failures() int32 {
	return r.status.Failed + int32(len(r.status.UncountedTerminatedPods.Failed)) + r.unrecorded
}
