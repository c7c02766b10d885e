// Package cronjob starts a CronJob's Jobs on its schedule. A Job is named for its
// time, so no time runs twice, and of any number of missed times only the last runs.
package cronjob

import (
	"fmt"
	"math"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/job"
	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Controller plans for CronJobs.
func Controller() plan.Controller { return plan.For("cronjob-controller", planCronJob) }

// tick is one pass over a CronJob.
type tick struct {
	pass    plan.Pass
	plan    plan.Plan
	cronJob *batchv1.CronJob
	status  *batchv1.CronJobStatus
	// running holds the unfinished Jobs that the schedule started, not those started by hand.
	running, succeeded, failed []*batchv1.Job
}

func planCronJob(pass plan.Pass, cronJob *batchv1.CronJob) plan.Plan {
	if cronJob.DeletionTimestamp != nil {
		return plan.Plan{}
	}
	next := cronJob.DeepCopy()
	t := &tick{pass: pass, cronJob: cronJob, status: &next.Status}
	t.survey()
	if !ptr.Deref(cronJob.Spec.Suspend, false) {
		t.startDue()
	}
	if !equality.Semantic.DeepEqual(next.Status, cronJob.Status) {
		t.plan.Do(plan.UpdateStatus, next) // never before the Job that it records
	}
	t.prune(t.succeeded, cronJob.Spec.SuccessfulJobsHistoryLimit)
	t.prune(t.failed, cronJob.Spec.FailedJobsHistoryLimit)
	return t.plan
}

func (t *tick) survey() {
	t.status.Active = nil
	for _, j := range view.ControlledBy[*batchv1.Job](t.pass.View, t.cronJob) {
		end := job.Ending(j)
		switch {
		case end == nil && metav1.HasAnnotation(j.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation):
			t.running = append(t.running, j)
			t.status.Active = append(t.status.Active, corev1.ObjectReference{
				APIVersion: batchv1.SchemeGroupVersion.String(), Kind: view.KindOf[*batchv1.Job](), Namespace: j.Namespace, Name: j.Name, UID: j.UID,
			})
		case end == nil:
		case end.Type == batchv1.JobFailed:
			t.failed = append(t.failed, j)
		default:
			t.succeeded = append(t.succeeded, j)
			if done := j.Status.CompletionTime; done != nil && (t.status.LastSuccessfulTime == nil || t.status.LastSuccessfulTime.Before(done)) {
				t.status.LastSuccessfulTime = done.DeepCopy()
			}
		}
	}
	for _, was := range t.cronJob.Status.Active {
		if j := view.Get[*batchv1.Job](t.pass.View, t.cronJob.Namespace, was.Name); j == nil {
			t.plan.Record(plan.Normal(t.cronJob, "MissingJob", "Active job went missing: "+was.Name))
		} else if end := job.Ending(j); end != nil {
			t.plan.Record(plan.Normal(t.cronJob, "SawCompletedJob", fmt.Sprintf("Saw completed job: %s, condition: %s", j.Name, end.Type)))
		}
	}
}

func (t *tick) startDue() {
	spec, now := &t.cronJob.Spec, t.pass.Now
	schedule, zone, err := parseSchedule(spec)
	if err != nil {
		t.plan.Record(plan.Warning(t.cronJob, "UnparseableSchedule", err.Error()))
		return
	}
	since := ptr.Deref(t.status.LastScheduleTime, t.cronJob.CreationTimestamp)
	due, next := around(schedule, since.In(zone), now.In(zone))
	t.plan.RecheckAt(next)
	if due.IsZero() {
		return
	}
	created := t.newJob(due)
	namesake := view.Get[*batchv1.Job](t.pass.View, created.Namespace, created.Name)
	switch {
	case namesake != nil && !metav1.IsControlledBy(namesake, t.cronJob):
		t.plan.Record(plan.Warning(t.cronJob, "FailedCreate", fmt.Sprintf("Error creating job: another Job is named %s", created.Name)))
		return
	case namesake != nil: // started, but not yet noted
	case int64(now.Sub(due)/time.Second) > ptr.Deref(spec.StartingDeadlineSeconds, math.MaxInt64):
		t.plan.Record(plan.Warning(t.cronJob, "MissSchedule", "Missed scheduled time to start a job: "+due.UTC().Format(time.RFC1123Z)))
		return
	case spec.ConcurrencyPolicy == batchv1.ForbidConcurrent && len(t.running) > 0:
		t.plan.Record(plan.Normal(t.cronJob, "JobAlreadyActive", "Not starting job because prior execution is running and concurrency policy is Forbid"))
		return
	default:
		t.start(created)
	}
	t.status.LastScheduleTime = new(metav1.NewTime(due))
}

func (t *tick) start(created *batchv1.Job) {
	if t.cronJob.Spec.ConcurrencyPolicy == batchv1.ReplaceConcurrent {
		for _, j := range t.running {
			t.delete(j)
		}
		t.status.Active = nil
	}
	t.plan.Add(plan.Write{
		Verb: plan.Create, Object: created,
		Done:   plan.Normal(t.cronJob, "SuccessfulCreate", "Created job "+created.Name),
		Failed: plan.Warning(t.cronJob, "FailedCreate", "Error creating job: {error}"),
	})
}

func (t *tick) newJob(at time.Time) *batchv1.Job {
	template := t.cronJob.Spec.JobTemplate.DeepCopy()
	created := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: t.cronJob.Namespace, Name: fmt.Sprintf("%s-%d", t.cronJob.Name, at.Unix()/60),
			Labels: template.Labels, Annotations: template.Annotations,
			OwnerReferences: []metav1.OwnerReference{ownership.Reference(t.cronJob)},
		},
		Spec: template.Spec,
	}
	metav1.SetMetaDataAnnotation(&created.ObjectMeta, batchv1.CronJobScheduledTimestampAnnotation, at.Format(time.RFC3339))
	return created
}

// prune deletes the oldest finished Jobs past a history limit.
func (t *tick) prune(finished []*batchv1.Job, limit *int32) {
	if limit == nil {
		return
	}
	slices.SortStableFunc(finished, func(a, b *batchv1.Job) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, j := range finished[:max(0, len(finished)-int(*limit))] {
		t.delete(j)
	}
}

func (t *tick) delete(j *batchv1.Job) {
	if j.DeletionTimestamp != nil {
		return
	}
	t.plan.Add(plan.Write{
		Verb: plan.Delete, Object: j,
		Options: metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)}, // a Job's default orphans its pods
		Done:    plan.Normal(t.cronJob, "SuccessfulDelete", "Deleted job "+j.Name),
		Failed:  plan.Warning(t.cronJob, "FailedDelete", "Deleted job: {error}"),
	})
}
