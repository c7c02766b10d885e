package cronjob

import (
	"fmt"
	"time"
	_ "time/tzdata" // so that every server knows the same zones

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"
)

// parseSchedule reads the schedule in its time zone, which is UTC unless given.
func parseSchedule(spec *batchv1.CronJobSpec) (cron.Schedule, *time.Location, error) {
	zone, err := time.LoadLocation(ptr.Deref(spec.TimeZone, "UTC"))
	if err != nil {
		return nil, nil, fmt.Errorf("invalid timeZone: %w", err)
	}
	schedule, err := cron.ParseStandard(spec.Schedule)
	if err != nil {
		return nil, nil, fmt.Errorf("unparseable schedule: %q: %w", spec.Schedule, err)
	}
	return schedule, zone, nil
}

// around returns the schedule's last time in (since, now], or zero, and its first
// after now. Its work does not grow with the number of times missed.
func around(schedule cron.Schedule, since, now time.Time) (due, next time.Time) {
	if every, fixed := schedule.(cron.ConstantDelaySchedule); fixed {
		last := since.Add(max(0, now.Sub(since)).Truncate(every.Delay))
		if last.After(since) {
			due = last
		}
		return due, last.Add(every.Delay)
	}
	// Next is monotonic, so bisect for the last moment from which it is still not past now.
	isDue := func(from time.Time) bool {
		at := schedule.Next(from)
		return !at.IsZero() && !at.After(now)
	}
	if !isDue(since) {
		return time.Time{}, schedule.Next(since)
	}
	low, high := since, now
	for high.Sub(low) > time.Second {
		if middle := low.Add(high.Sub(low) / 2); isDue(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return schedule.Next(low), schedule.Next(now)
}
