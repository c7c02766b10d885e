package cronjob

import (
	"fmt"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/job"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// start returns a cluster with a CronJob, and the times of the Jobs that it will have started.
func start(t *testing.T, seed uint64, image string, spec batchv1.CronJobSpec) (*plantest.Cluster, *[]string) {
	c := plantest.WithAgents(t, seed, Controller(), job.Controller())
	var started []string
	c.Observe = func(before, after view.Object) {
		if j, isJob := after.(*batchv1.Job); isJob && before == nil {
			started = append(started, j.Annotations[batchv1.CronJobScheduledTimestampAnnotation][len("2030-01-"):len("2030-01-01T00:00")])
		}
	}
	spec.JobTemplate.Spec.Template = plantest.Template(image)
	spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	c.Create(&batchv1.CronJob{ObjectMeta: metav1.ObjectMeta{Name: "tick"}, Spec: spec})
	return c, &started
}

const everyMinute = "* * * * *"

func TestPolicies(t *testing.T) {
	type spec = batchv1.CronJobSpec
	for name, test := range map[string]struct {
		image                 string
		spec                  spec
		started, kept, active int
	}{
		"history": {plantest.Succeeds, spec{SuccessfulJobsHistoryLimit: new(int32(2))}, 5, 2, 0},
		"allow":   {"v1", spec{}, 5, 5, 5},
		"forbid":  {"v1", spec{ConcurrencyPolicy: batchv1.ForbidConcurrent}, 1, 1, 1},
		"replace": {"v1", spec{ConcurrencyPolicy: batchv1.ReplaceConcurrent}, 5, 1, 1},
		"suspend": {"v1", spec{Suspend: new(true)}, 0, 0, 0},
	} {
		t.Run(name, func(t *testing.T) {
			test.spec.Schedule = everyMinute
			c, started := start(t, 1, test.image, test.spec)
			c.Advance(330 * time.Second)
			active := plantest.Get[*batchv1.CronJob](c, "tick").Status.Active
			plantest.Expect(t, "started, kept, active", []int{len(*started), len(plantest.All[*batchv1.Job](c)), len(active)}, []int{test.started, test.kept, test.active})
		})
	}
}

func TestAfterDaysOff(t *testing.T) {
	for deadline, want := range map[int64]string{3600: "[04T00:00 04T00:01]", 10: "[04T00:01]"} {
		c, started := start(t, 1, plantest.Succeeds, batchv1.CronJobSpec{Schedule: everyMinute, StartingDeadlineSeconds: &deadline})
		c.Now = c.Now.Add(72*time.Hour + 30*time.Second)
		c.Advance(time.Minute)
		plantest.Expect(t, "started", fmt.Sprint(*started), want)
	}
}

func TestNoTimeRunsTwice(t *testing.T) {
	plantest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		c, started := start(t, seed, plantest.Succeeds, batchv1.CronJobSpec{Schedule: everyMinute, SuccessfulJobsHistoryLimit: new(int32(0))})
		c.CrashRate = 0.4
		c.Advance(200 * time.Second)
		plantest.Expect(t, "started", fmt.Sprint(*started), "[01T00:01 01T00:02 01T00:03]")
	})
}

func TestAround(t *testing.T) {
	const none = "0001-01-01T00:00:00Z"
	for _, test := range []struct{ schedule, zone, since, now, due, next string }{
		{"* * * * *", "UTC", "1990-01-01T00:00:00Z", "2030-01-01T10:30:00Z", "2030-01-01T10:30:00Z", "2030-01-01T10:31:00Z"},
		{"* * * * *", "UTC", "2030-01-01T10:30:00Z", "2030-01-01T10:30:59Z", none, "2030-01-01T10:31:00Z"},
		{"0 9 * * 1-5", "Asia/Tokyo", "2030-01-01T00:00:00Z", "2030-01-06T12:00:00Z", "2030-01-04T09:00:00+09:00", "2030-01-07T09:00:00+09:00"},
		{"0 12 * * *", "Europe/Berlin", "2030-03-29T00:00:00Z", "2030-03-30T23:00:00Z", "2030-03-30T12:00:00+01:00", "2030-03-31T12:00:00+02:00"},
		{"@every 1h", "UTC", "2030-01-01T00:10:00Z", "2030-01-01T05:30:00Z", "2030-01-01T05:10:00Z", "2030-01-01T06:10:00Z"},
		{"0 0 31 2 *", "UTC", "2030-01-01T00:00:00Z", "2031-01-01T00:00:00Z", none, none},
	} {
		schedule, zone, err := parseSchedule(&batchv1.CronJobSpec{Schedule: test.schedule, TimeZone: &test.zone})
		if err != nil {
			t.Fatal(err)
		}
		at := func(text string) time.Time {
			parsed, err := time.Parse(time.RFC3339, text)
			if err != nil {
				t.Fatal(err)
			}
			return parsed.In(zone)
		}
		due, next := around(schedule, at(test.since), at(test.now))
		plantest.Expect(t, test.schedule, []string{due.Format(time.RFC3339), next.Format(time.RFC3339)}, []string{test.due, test.next})
	}
}
