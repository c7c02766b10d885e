// Package job runs a Job's pods to completion. A pod counts exactly once, across
// deletions and restarts: a finalizer holds it until its UID is in the Job's
// status, and the UID becomes a count only when the finalizer has gone.
package job

import (
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/ownership"
	"coracle/controlplane/controllers/podset"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
)

// Controller plans for Jobs.
func Controller() plan.Controller { return plan.For("job-controller", planJob) }

// run is one pass over an unfinished Job.
type run struct {
	podset.Judge
	job    *batchv1.Job
	status *batchv1.JobStatus
	// pods holds all of the Job's; active and terminating, the unfinished ones.
	pods, active, terminating []*corev1.Pod
	// The indexes that are over, one way or the other.
	succeeded, failed indexes
	// released holds the pods that lose their finalizer once the status is stored.
	released []*corev1.Pod
	// unrecorded counts the failed pods that the status does not yet hold.
	unrecorded int32
}

func planJob(pass plan.Pass, job *batchv1.Job) (p plan.Plan) {
	if end := Ending(job); end != nil {
		expire(podset.Judge{Pass: pass, Plan: &p}, job, end)
		return p
	}
	if managedElsewhere(job) {
		return p
	}
	pods, claims := ownership.Claim[*corev1.Pod](pass.View, job, job.Spec.Selector)
	if len(claims) > 0 {
		return plan.Plan{Writes: claims}
	}
	if job.DeletionTimestamp != nil {
		return p
	}
	next := job.DeepCopy()
	r := &run{Judge: podset.Judge{Pass: pass, Plan: &p}, job: job, status: &next.Status, pods: pods}
	for _, pod := range pods {
		if podstate.Active(pod) {
			r.active = append(r.active, pod)
		} else if !stopped(pod) {
			r.terminating = append(r.terminating, pod)
		}
	}
	r.keepTime()
	r.tally()
	var doomed []*corev1.Pod
	if verdict := r.verdict(); verdict != nil {
		doomed = r.windUp(verdict)
	} else {
		doomed = r.staff()
	}
	r.gauge(doomed)
	if !equality.Semantic.DeepEqual(next.Status, job.Status) {
		ownership.Report(&p, pass, next)
	}
	for _, pod := range r.released {
		p.Do(plan.Update, untracked(pod))
	}
	for _, pod := range doomed {
		p.Add(podset.Delete(job, pod))
	}
	return p
}

// Ending returns the Job's Complete or Failed condition, or nil while it has neither.
func Ending(job *batchv1.Job) *batchv1.JobCondition {
	return holding(&job.Status, batchv1.JobComplete, batchv1.JobFailed)
}

func managedElsewhere(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName
}

// expire deletes a finished Job, pods first, when its time to live is over.
func expire(judge podset.Judge, job *batchv1.Job, end *batchv1.JobCondition) {
	ttl := job.Spec.TTLSecondsAfterFinished
	if ttl != nil && job.DeletionTimestamp == nil && judge.Reached(end.LastTransitionTime.Add(time.Duration(*ttl)*time.Second)) {
		judge.Plan.Add(plan.Write{Verb: plan.Delete, Object: job, Options: metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}})
	}
}

func (r *run) suspended() bool { return ptr.Deref(r.job.Spec.Suspend, false) }

func (r *run) indexed() bool {
	return ptr.Deref(r.job.Spec.CompletionMode, batchv1.NonIndexedCompletion) == batchv1.IndexedCompletion
}

func (r *run) now() *metav1.Time { return new(metav1.NewTime(r.Pass.Now.Truncate(time.Second))) }

// keepTime notes a start, a suspension or a resumption, which restarts the deadline.
func (r *run) keepTime() {
	if r.decided() != nil {
		return
	}
	switch noted := holding(r.status, batchv1.JobSuspended) != nil; {
	case r.suspended() && !noted:
		r.setCondition(batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended")
		r.Plan.Record(plan.Normal(r.job, "Suspended", "Job suspended"))
	case !r.suspended() && noted:
		r.setCondition(batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed")
		r.Plan.Record(plan.Normal(r.job, "Resumed", "Job resumed"))
		r.status.StartTime = r.now()
	case !r.suspended() && r.status.StartTime == nil:
		r.status.StartTime = r.now()
	}
}

// gauge sets the counts of unfinished pods as they will be after the pass.
func (r *run) gauge(doomed []*corev1.Pod) {
	var ready int32
	r.status.Active = 0
	for _, write := range r.Plan.Writes {
		if write.Verb == plan.Create && r.Pass.Refused == nil {
			r.status.Active++
		}
	}
	for _, pod := range r.active {
		if slices.Contains(doomed, pod) || r.Stranded(pod) {
			continue
		}
		r.status.Active++
		if podstate.Ready(pod) {
			ready++
		}
	}
	r.status.Ready, r.status.Terminating = &ready, new(int32(len(r.terminating)+len(doomed)))
}

// holding returns the first true condition of one of the types.
func holding(status *batchv1.JobStatus, kinds ...batchv1.JobConditionType) *batchv1.JobCondition {
	for _, condition := range status.Conditions {
		if condition.Status == corev1.ConditionTrue && slices.Contains(kinds, condition.Type) {
			return &condition
		}
	}
	return nil
}

func (r *run) setCondition(kind batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string) {
	others := slices.DeleteFunc(r.status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == kind })
	r.status.Conditions = append(others, batchv1.JobCondition{
		Type: kind, Status: status, Reason: reason, Message: message, LastProbeTime: *r.now(), LastTransitionTime: *r.now(),
	})
}
