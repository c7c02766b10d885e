package tables

import (
	"cmp"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
)

// Jobs is the table of Jobs.
func Jobs() Table[*batchv1.Job] {
	return aged(text("Status", jobStatus), text("Completions", jobCompletions), text("Duration", jobDuration)).
		withTemplate(func(j *batchv1.Job) *corev1.PodSpec { return &j.Spec.Template.Spec }).
		withSelector(func(j *batchv1.Job) *metav1.LabelSelector { return j.Spec.Selector })
}

func jobStatus(job *batchv1.Job) string {
	firstHeld := func(types ...batchv1.JobConditionType) string {
		for _, conditionType := range types {
			if slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
				return c.Type == conditionType && c.Status == corev1.ConditionTrue
			}) {
				return string(conditionType)
			}
		}
		return ""
	}
	return cmp.Or(
		firstHeld(batchv1.JobComplete, batchv1.JobFailed),
		terminating(job, firstHeld(batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet)),
		"Running")
}

func jobCompletions(job *batchv1.Job) string {
	done := outOf(job.Status.Succeeded, job.Spec.Completions)
	if parallelism := ptr.Deref(job.Spec.Parallelism, 1); job.Spec.Completions == nil && parallelism > 1 {
		return fmt.Sprintf("%s of %d", done, parallelism)
	}
	return done
}

func jobDuration(job *batchv1.Job) string {
	switch start, end := job.Status.StartTime, job.Status.CompletionTime; {
	case start == nil:
		return ""
	case end == nil:
		return since(start.Time)
	default:
		return duration.HumanDuration(end.Sub(start.Time))
	}
}

// CronJobs is the table of CronJobs.
func CronJobs() Table[*batchv1.CronJob] {
	return aged(
		text("Schedule", func(c *batchv1.CronJob) string { return c.Spec.Schedule }),
		text("Timezone", func(c *batchv1.CronJob) string { return ptr.Deref(c.Spec.TimeZone, none) }),
		column("Suspend", "boolean", func(c *batchv1.CronJob) string {
			if ptr.Deref(c.Spec.Suspend, false) {
				return "True"
			}
			return "False"
		}),
		number("Active", func(c *batchv1.CronJob) int { return len(c.Status.Active) }),
		text("Last Schedule", func(c *batchv1.CronJob) string {
			if c.Status.LastScheduleTime == nil {
				return none
			}
			return since(c.Status.LastScheduleTime.Time)
		}),
	).withTemplate(func(c *batchv1.CronJob) *corev1.PodSpec { return &c.Spec.JobTemplate.Spec.Template.Spec }).
		withSelector(func(c *batchv1.CronJob) *metav1.LabelSelector { return c.Spec.JobTemplate.Spec.Selector })
}
