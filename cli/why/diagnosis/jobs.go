package diagnosis

import (
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

func verdict(job *batchv1.Job) batchv1.JobCondition {
	for _, c := range job.Status.Conditions {
		if c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed) {
			return c
		}
	}
	return batchv1.JobCondition{}
}

func (e *exam) job(job *batchv1.Job) []Finding {
	pods, workload := only[*corev1.Pod](e.children[job.UID]), e.workload(job)
	switch end := verdict(job); {
	case end.Type == batchv1.JobComplete:
		return nil
	case end.Type == batchv1.JobFailed:
		found := faults(each(e, pods))
		for i, f := range found {
			found[i].Details = slices.Concat([]string{"the Job gave up: " + end.Message}, f.Details)
		}
		if len(found) > 0 {
			return found
		}
		return about(workload, Finding{Reason: "JobFailed", Problem: "failed", Cause: end.Reason + ": " + end.Message, Fix: e.edit(workload), root: string(job.UID)})
	case ptr.Deref(job.Spec.Suspend, false):
		return note(job, "is suspended")
	}
	running := e.podsOf(job)
	if slices.ContainsFunc(running, ready) {
		pods = running // earlier failures are being made good
	}
	found, want := each(e, pods), ptr.Deref(job.Spec.Parallelism, 1)
	if job.Spec.Completions != nil {
		want = min(want, *job.Spec.Completions-job.Status.Succeeded)
	}
	if refusal := e.warning(job, "", "FailedCreate"); refusal != nil && len(running) < int(want) {
		return append(found, e.refused(job, refusal.Message, int(want)-len(running))...)
	}
	return append(found, note(job, "has not finished")...)
}

// cronJob goes by the Jobs that still run, and the last that ended.
func (e *exam) cronJob(cron *batchv1.CronJob) (found []Finding) {
	jobs := only[*batchv1.Job](e.children[cron.UID])
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	ended := false
	for _, job := range jobs {
		if over := verdict(job).Type != ""; !over || !ended {
			found, ended = append(found, e.examine(job)...), ended || over
		}
	}
	if ptr.Deref(cron.Spec.Suspend, false) {
		return append(found, note(cron, "is suspended")...)
	}
	if refusal := e.warning(cron, "", "FailedCreate"); refusal != nil && (jobs == nil || jobs[0].CreationTimestamp.Before(&refusal.LastTimestamp)) {
		found = append(found, e.refused(cron, refusal.Message, 1)...)
	}
	return found
}
