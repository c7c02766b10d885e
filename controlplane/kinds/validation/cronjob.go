package validation

import (
	"strings"
	"time"
	_ "time/tzdata" // a zone must mean the same on every server

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

// maxCronJobName leaves room for the 11 characters that its Jobs' names add.
const maxCronJobName = 52

// CronJob checks a CronJob.
func CronJob(cronJob, _ *batchv1.CronJob) (errs field.ErrorList) {
	top := root(&errs)
	p, spec := top.at("spec"), &cronJob.Spec
	top.at("metadata", "name").invalidIf(len(cronJob.Name) > maxCronJobName, cronJob.Name, "must be no more than 52 characters")
	p.at("schedule").needs(spec.Schedule, schedule)
	if spec.TimeZone != nil {
		p.at("timeZone").is(*spec.TimeZone, timeZone)
	}
	oneOf(p.at("concurrencyPolicy"), spec.ConcurrencyPolicy, batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	limited(p.at("startingDeadlineSeconds"), spec.StartingDeadlineSeconds, MaxSeconds)
	atLeast(p.at("successfulJobsHistoryLimit"), spec.SuccessfulJobsHistoryLimit, 0)
	atLeast(p.at("failedJobsHistoryLimit"), spec.FailedJobsHistoryLimit, 0)

	job := &spec.JobTemplate.Spec
	embeddedMetadata(p.at("jobTemplate", "metadata"), &spec.JobTemplate.ObjectMeta)
	p = p.at("jobTemplate", "spec")
	jobSpec(p, job)
	p.at("selector").invalidIf(job.Selector != nil, job.Selector, "`selector` will be auto-generated")
	p.at("manualSelector").forbiddenIf(ptr.Deref(job.ManualSelector, false), "a CronJob's Jobs cannot choose their selector")
	return errs
}

func schedule(line string) []string {
	if strings.Contains(line, "TZ") {
		return []string{"cannot use TZ or CRON_TZ in schedule, use timeZone field instead"}
	}
	parsed, err := cron.ParseStandard(line)
	if err != nil {
		return []string{err.Error()}
	}
	// The parser looks five years ahead, which from here holds every date there is.
	if parsed.Next(time.Date(2024, time.January, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return []string{"never fires, because no month has such a day"}
	}
	return nil
}

func timeZone(name string) []string {
	if name == "" || strings.EqualFold(name, "Local") {
		return []string{"timeZone must be an explicit time zone as defined in https://www.iana.org/time-zones"}
	}
	if _, err := time.LoadLocation(name); err != nil {
		return []string{"unknown time zone " + name}
	}
	return nil
}
