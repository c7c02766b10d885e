package job

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/garbage"
	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/kinds"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

var indexed = new(batchv1.IndexedCompletion)

func n(value int32) *int32 { return &value }

func start(t *testing.T, seed uint64, image string, spec batchv1.JobSpec) *plantest.Cluster {
	c := plantest.WithAgents(t, seed, Controller(), ReleaseController(), garbage.Controller(kinds.All()))
	spec.Template = plantest.Template(image)
	spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	if image == plantest.Crashes {
		spec.Template.Spec.RestartPolicy = corev1.RestartPolicyOnFailure
	}
	c.Create(&batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "work"}, Spec: spec})
	return c
}

func work(c *plantest.Cluster) *batchv1.Job { return plantest.Get[*batchv1.Job](c, "work") }

func outcome(c *plantest.Cluster) string {
	status, reason := work(c).Status, "Running"
	if end := Ending(work(c)); end != nil {
		reason = end.Reason
	}
	return fmt.Sprintf("%s +%d[%s] -%d[%s] active %d", reason,
		status.Succeeded, status.CompletedIndexes, status.Failed, ptr.Deref(status.FailedIndexes, ""), status.Active)
}

func onExit(action batchv1.PodFailurePolicyAction, operator batchv1.PodFailurePolicyOnExitCodesOperator) *batchv1.PodFailurePolicy {
	return &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
		Action: action, OnExitCodes: &batchv1.PodFailurePolicyOnExitCodesRequirement{Operator: operator, Values: []int32{plantest.ExitCode}},
	}}}
}

func TestOutcomes(t *testing.T) {
	type spec = batchv1.JobSpec
	for name, test := range map[string]struct {
		image string
		spec  spec
		want  string
	}{
		"one pod":           {plantest.Succeeds, spec{}, "CompletionsReached +1[] -0[] active 0"},
		"no completions":    {plantest.Succeeds, spec{Completions: n(0)}, "CompletionsReached +0[] -0[] active 0"},
		"work queue":        {plantest.Succeeds, spec{Parallelism: n(3)}, "CompletionsReached +3[] -0[] active 0"},
		"indexed":           {plantest.Succeeds, spec{Completions: n(5), Parallelism: n(2), CompletionMode: indexed}, "CompletionsReached +5[0-4] -0[] active 0"},
		"backoff limit":     {plantest.Fails, spec{BackoffLimit: n(2)}, "BackoffLimitExceeded +0[] -3[] active 0"},
		"restarts in place": {plantest.Crashes, spec{BackoffLimit: n(2)}, "BackoffLimitExceeded +0[] -1[] active 0"},
		"deadline":          {"v1", spec{ActiveDeadlineSeconds: new(int64(30))}, "DeadlineExceeded +0[] -1[] active 0"},
		"suspended":         {"v1", spec{ActiveDeadlineSeconds: new(int64(30)), Suspend: new(true)}, "Running +0[] -0[] active 0"},
		"managed elsewhere": {plantest.Succeeds, spec{ManagedBy: new("example.com/queue")}, "Running +0[] -0[] active 0"},
		"policy fails it":   {plantest.Fails, spec{PodFailurePolicy: onExit("FailJob", "In")}, "PodFailurePolicy +0[] -1[] active 0"},
		"policy misses":     {plantest.Fails, spec{BackoffLimit: n(1), PodFailurePolicy: onExit("FailJob", "NotIn")}, "BackoffLimitExceeded +0[] -2[] active 0"},
		"policy ignores":    {plantest.Fails, spec{BackoffLimit: n(0), PodFailurePolicy: onExit("Ignore", "In")}, "Running +0[] -0[] active 0"},
		"limit per index": {plantest.FailsOddIndexes, spec{Completions: n(4), Parallelism: n(2), CompletionMode: indexed, BackoffLimitPerIndex: n(1)},
			"FailedIndexes +2[0,2] -4[1,3] active 0"},
		"policy fails index": {plantest.FailsOddIndexes, spec{Completions: n(4), CompletionMode: indexed, BackoffLimitPerIndex: n(3), PodFailurePolicy: onExit("FailIndex", "In")},
			"FailedIndexes +2[0,2] -2[1,3] active 0"},
		"too many indexes fail": {plantest.FailsOddIndexes, spec{Completions: n(9), CompletionMode: indexed, BackoffLimitPerIndex: n(0), MaxFailedIndexes: n(1)},
			"MaxFailedIndexesExceeded +2[0,2] -2[1,3] active 0"},
		"success policy": {plantest.Succeeds, spec{Completions: n(9), CompletionMode: indexed, SuccessPolicy: &batchv1.SuccessPolicy{
			Rules: []batchv1.SuccessPolicyRule{{SucceededIndexes: new("1,3-5"), SucceededCount: n(2)}},
		}}, "SuccessPolicy +4[0-3] -0[] active 0"},
	} {
		t.Run(name, func(t *testing.T) {
			c := start(t, 1, test.image, test.spec)
			c.Finish()
			plantest.Expect(t, "outcome", outcome(c), test.want)
			plantest.Expect(t, "pods with the finalizer", len(c.Pods(func(pod *corev1.Pod) bool { return tracked(pod) })), 0)
		})
	}
}

func TestRetriesBackOff(t *testing.T) {
	c := start(t, 1, plantest.Fails, batchv1.JobSpec{})
	for _, step := range []struct {
		wait time.Duration
		pods int
	}{{9, 1}, {3, 2}, {17, 2}, {4, 3}} {
		c.Advance(step.wait * time.Second)
		plantest.Expect(t, "pods", len(c.Pods()), step.pods)
	}
}

func TestSuspensionCostsNoFailureAndRestartsTheDeadline(t *testing.T) {
	c := start(t, 1, "v1", batchv1.JobSpec{Parallelism: n(2), BackoffLimit: n(0), ActiveDeadlineSeconds: new(int64(60))})
	c.Advance(50 * time.Second)
	plantest.Edit(c, "work", func(job *batchv1.Job) { job.Spec.Suspend = new(true) })
	c.Finish()
	plantest.Expect(t, "pods", len(c.Pods()), 0)
	plantest.Edit(c, "work", func(job *batchv1.Job) { job.Spec.Suspend = new(false) })
	c.Advance(50 * time.Second)
	plantest.Expect(t, "outcome", outcome(c), "Running +0[] -0[] active 2")
}

func TestReplacementPolicy(t *testing.T) {
	for policy, atOnce := range map[batchv1.PodReplacementPolicy]int{batchv1.TerminatingOrFailed: 1, batchv1.Failed: 0} {
		c := start(t, 1, "v1", batchv1.JobSpec{PodReplacementPolicy: &policy})
		c.Finish()
		c.Remove(c.Pods()[0])
		c.Advance(0)
		plantest.Expect(t, "replacements at once", len(c.Pods(podstate.Active)), atOnce)
		c.Finish()
		plantest.Expect(t, "outcome", outcome(c), "Running +0[] -1[] active 1")
	}
}

func TestTimeToLive(t *testing.T) {
	c := start(t, 1, plantest.Succeeds, batchv1.JobSpec{TTLSecondsAfterFinished: n(20)})
	c.Advance(19 * time.Second)
	plantest.Expect(t, "outcome", outcome(c), "CompletionsReached +1[] -0[] active 0")
	c.Advance(3 * time.Second)
	plantest.Expect(t, "Jobs and pods", len(plantest.All[*batchv1.Job](c))+len(c.Pods()), 0)
}

func TestDeletedJobHoldsNoPod(t *testing.T) {
	c := start(t, 1, "v1", batchv1.JobSpec{Parallelism: n(2)})
	c.Finish()
	c.Remove(work(c))
	c.Finish()
	plantest.Expect(t, "pods", len(c.Pods()), 0)
}

func TestEachPodCountsOnce(t *testing.T) {
	plantest.Seeds(t, 60, func(t *testing.T, seed uint64) {
		spec := batchv1.JobSpec{Completions: n(12), Parallelism: n(3), BackoffLimit: n(100)}
		if seed%3 > 0 {
			spec.CompletionMode = indexed
		}
		if seed%3 > 1 {
			spec.BackoffLimitPerIndex = n(100)
		}
		if seed%2 > 0 {
			spec.PodReplacementPolicy = new(batchv1.Failed)
		}
		c := start(t, seed, plantest.Succeeds, spec)
		c.CrashRate = 0.2
		made := 0
		c.Observe = func(before, after view.Object) {
			if plantest.Born(before, after) != nil {
				made++
			}
			if active := len(c.Pods(podstate.Active)); active > 3 {
				t.Fatalf("%d pods are active", active)
			}
		}
		for range 20 {
			c.Now = c.Now.Add(150 * time.Millisecond)
			c.Steps(c.Random.IntN(60))
			if pods := c.Pods(); len(pods) > 0 {
				c.Remove(plantest.Pick(c, pods...))
			}
		}
		c.Finish()
		status := work(c).Status
		plantest.Expect(t, "succeeded, failed, complete", []any{status.Succeeded, status.Failed, status.CompletionTime != nil}, []any{int32(12), int32(made - 12), true})
	})
}

func TestIndexesAgreeWithAPlainSet(t *testing.T) {
	plantest.Seeds(t, 20, func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		var set indexes
		var plain []int
		for range 30 {
			index := random.IntN(40)
			set.add(index)
			plain = append(plain, index)
		}
		slices.Sort(plain)
		plain = slices.Compact(plain)
		set = parseIndexes(set.String(), 40)
		for index := range 40 {
			plantest.Expect(t, "has", set.has(index), slices.Contains(plain, index))
		}
		below, _ := slices.BinarySearch(plain, 20)
		plantest.Expect(t, "count and overlap", []int{set.count(), set.overlap(parseIndexes("0-99", 20))}, []int{len(plain), below})
	})
}
