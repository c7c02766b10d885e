package defaults

import (
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// Job adds the defaults that a Job has and a CronJob's template has not.
func Job(job *batchv1.Job) {
	spec := &job.Spec
	jobSpec(spec)
	if len(job.Labels) == 0 {
		// One map for both, so that a Job with no labels of its own also gets those that its template is given.
		job.Labels = spec.Template.Labels
	}
	if spec.Parallelism == nil {
		pointer(&spec.Completions, 1)
	}
	pointer(&spec.Parallelism, 1)
	pointer(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	pointer(&spec.Suspend, false)
	pointer(&spec.ManualSelector, false)
	if spec.BackoffLimitPerIndex != nil {
		pointer(&spec.BackoffLimit, math.MaxInt32)
	}
	pointer(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		pointer(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	pointer(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
}

// CronJob defaults the concurrency policy and the history limits.
func CronJob(cronJob *batchv1.CronJob) {
	spec := &cronJob.Spec
	jobSpec(&spec.JobTemplate.Spec)
	value(&spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	pointer(&spec.Suspend, false)
	pointer(&spec.SuccessfulJobsHistoryLimit, 3)
	pointer(&spec.FailedJobsHistoryLimit, 1)
}

func jobSpec(spec *batchv1.JobSpec) {
	podSpec(&spec.Template.Spec)
	if spec.PodFailurePolicy == nil {
		return
	}
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			value(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}
