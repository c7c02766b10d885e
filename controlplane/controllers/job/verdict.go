package job

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/plan"
)

// decided returns the verdict that the Job has already been given, if any.
func (r *run) decided() *batchv1.JobCondition {
	return holding(r.status, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet)
}

// verdict returns the Job's outcome once that is certain, though its pods may still run.
func (r *run) verdict() *batchv1.JobCondition {
	if verdict := r.decided(); verdict != nil {
		return verdict
	}
	if reason, message := r.failure(); reason != "" {
		r.setCondition(batchv1.JobFailureTarget, corev1.ConditionTrue, reason, message)
	} else if reason, message := r.success(); reason != "" {
		r.setCondition(batchv1.JobSuccessCriteriaMet, corev1.ConditionTrue, reason, message)
	}
	return r.decided()
}

func (r *run) failure() (reason, message string) {
	spec := &r.job.Spec
	for _, pod := range r.pods {
		if !tracked(pod) || !r.hasFailed(pod) {
			continue
		}
		if action, why := r.policyFor(pod); action == batchv1.PodFailurePolicyActionFailJob {
			return batchv1.JobReasonPodFailurePolicy, why
		}
	}
	limit, restarts := ptr.Deref(spec.BackoffLimit, math.MaxInt32), 0
	if spec.Template.Spec.RestartPolicy == corev1.RestartPolicyOnFailure {
		for _, pod := range r.active {
			restarts += podset.Restarts(pod)
		}
	}
	failedIndexes := r.failed.count()
	switch {
	case r.failures() > limit || restarts >= max(1, int(limit)):
		return batchv1.JobReasonBackoffLimitExceeded, "Job has reached the specified backoff limit"
	case spec.ActiveDeadlineSeconds != nil && !r.suspended() &&
		r.Reached(r.status.StartTime.Add(time.Duration(min(*spec.ActiveDeadlineSeconds, math.MaxInt32))*time.Second)):
		return batchv1.JobReasonDeadlineExceeded, "Job was active longer than specified deadline"
	case failedIndexes > int(ptr.Deref(spec.MaxFailedIndexes, math.MaxInt32)):
		return batchv1.JobReasonMaxFailedIndexesExceeded, "Job has exceeded the specified maximal number of failed indexes"
	case failedIndexes > 0 && failedIndexes+r.succeeded.count() >= int(*spec.Completions):
		return batchv1.JobReasonFailedIndexes, "Job has failed indexes"
	}
	return "", ""
}

func (r *run) success() (reason, message string) {
	for i, rule := range ptr.Deref(r.job.Spec.SuccessPolicy, batchv1.SuccessPolicy{}).Rules {
		have, want := r.succeeded.count(), int(ptr.Deref(rule.SucceededCount, 0))
		if rule.SucceededIndexes != nil {
			named := parseIndexes(*rule.SucceededIndexes, int(ptr.Deref(r.job.Spec.Completions, 0)))
			have, want = r.succeeded.overlap(named), cmp.Or(want, named.count())
		}
		if want > 0 && have >= want {
			return batchv1.JobReasonSuccessPolicy, fmt.Sprintf("Matched rules at index %d", i)
		}
	}
	// With no completions the pods share a queue, and one's success says that it is empty.
	if len(r.active) == 0 && r.successes() >= ptr.Deref(r.job.Spec.Completions, 1) {
		return batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods"
	}
	return "", ""
}

// windUp returns the pods to delete, and ends the Job once all have stopped and been counted.
func (r *run) windUp(verdict *batchv1.JobCondition) []*corev1.Pod {
	if len(r.active)+len(r.terminating) > 0 || slices.ContainsFunc(r.pods, func(pod *corev1.Pod) bool { return tracked(pod) }) {
		return r.active[:min(len(r.active), podset.Batch(r.Pass))]
	}
	if verdict.Type == batchv1.JobFailureTarget {
		r.setCondition(batchv1.JobFailed, corev1.ConditionTrue, verdict.Reason, verdict.Message)
		r.Plan.Record(plan.Warning(r.job, verdict.Reason, verdict.Message))
		return nil
	}
	r.setCondition(batchv1.JobComplete, corev1.ConditionTrue, verdict.Reason, verdict.Message)
	r.status.CompletionTime = r.now()
	if r.status.StartTime == nil {
		r.status.StartTime = r.now()
	}
	r.Plan.Record(plan.Normal(r.job, "Completed", "Job completed"))
	return nil
}
