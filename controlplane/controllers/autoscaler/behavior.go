package autoscaler

import (
	"math"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	defaultDownWindowSeconds = 300
	// longestPeriod is the most that the API allows a scaling policy.
	longestPeriod = 30 * time.Minute
)

// scalingHistory is one autoscaler's past. It has no namespace, so that it is not
// taken for a namespace's content. Its slices are replaced, never changed.
type scalingHistory struct {
	metav1.ObjectMeta
	restUntil time.Time
	// recommended is the standing recommendation, and superseded holds the earlier
	// ones with the times at which they ended.
	recommended *int32
	superseded  []dated
	// resizes holds changes of size, negative for a shrinking.
	resizes []dated
}

type dated struct {
	replicas int32
	at       time.Time
}

// within returns a copy of the records that are younger than the span.
func within(records []dated, span time.Duration, now time.Time) []dated {
	return slices.DeleteFunc(slices.Clone(records), func(record dated) bool { return !now.Before(record.at.Add(span)) })
}

func (h *scalingHistory) resized(change int32, now time.Time) {
	h.resizes, h.restUntil = append(within(h.resizes, longestPeriod, now), dated{change, now}), now.Add(restAfterResize)
}

func seconds(n int32) time.Duration { return time.Duration(n) * time.Second }

// rules are empty where the autoscaler states none.
func (r *review) rules() (up, down autoscalingv2.HPAScalingRules) {
	behavior := ptr.Deref(r.hpa.Spec.Behavior, autoscalingv2.HorizontalPodAutoscalerBehavior{})
	return ptr.Deref(behavior.ScaleUp, up), ptr.Deref(behavior.ScaleDown, down)
}

// stabilize moves only as far as every recommendation in the window agrees. At
// first the current size counts as one, so a new autoscaler shrinks nothing at once.
func (r *review) stabilize(current, recommended int32) int32 {
	up, down := r.rules()
	upWindow := seconds(ptr.Deref(up.StabilizationWindowSeconds, 0))
	downWindow := seconds(ptr.Deref(down.StabilizationWindowSeconds, defaultDownWindowSeconds))
	h := r.history
	if standing := ptr.Deref(h.recommended, current); standing != recommended {
		h.superseded = append(within(h.superseded, max(upWindow, downWindow), r.Now), dated{standing, r.Now})
	}
	h.recommended = &recommended
	agreed := func(window time.Duration, bound func(a, b int32) int32) int32 {
		replicas := recommended
		for _, earlier := range within(h.superseded, window, r.Now) {
			replicas = bound(replicas, earlier.replicas)
			r.plan.RecheckAt(earlier.at.Add(window))
		}
		return replicas
	}
	floor := agreed(upWindow, func(a, b int32) int32 { return min(a, b) })
	ceiling := agreed(downWindow, func(a, b int32) int32 { return max(a, b) })
	stable := min(max(current, floor), ceiling)
	switch {
	case stable > recommended:
		r.set(autoscalingv2.AbleToScale, true, "ScaleDownStabilized", "recent recommendations were higher than current one, applying the highest recent recommendation")
	case stable < recommended:
		r.set(autoscalingv2.AbleToScale, true, "ScaleUpStabilized", "recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		r.set(autoscalingv2.AbleToScale, true, "ReadyForNewScale", "recommended size matches current size")
	}
	return stable
}

// limit applies the bounds on size and on its rate of change.
func (r *review) limit(current, desired int32) int32 {
	up, down := r.rules()
	least, most := ptr.Deref(r.hpa.Spec.MinReplicas, 1), r.hpa.Spec.MaxReplicas
	lowest, highest := 0, max(2*int(current), 4)
	if len(up.Policies) > 0 {
		highest = int(current) + r.allowance(up, current, +1)
	}
	if len(down.Policies) > 0 {
		lowest = int(current) - r.allowance(down, current, -1)
	}
	limited := func(replicas int32, reason, message string) int32 {
		r.set(autoscalingv2.ScalingLimited, true, reason, "the desired replica count is "+message)
		return replicas
	}
	switch {
	case int(desired) > highest && highest < int(most):
		return limited(int32(highest), "ScaleUpLimit", "increasing faster than the maximum scale rate")
	case desired > most:
		return limited(most, "TooManyReplicas", "more than the maximum replica count")
	case int(desired) < lowest && lowest > int(least):
		return limited(int32(lowest), "ScaleDownLimit", "decreasing faster than the maximum scale rate")
	case desired < least:
		return limited(least, "TooFewReplicas", "less than the minimum replica count")
	}
	r.set(autoscalingv2.ScalingLimited, false, "DesiredWithinRange", "the desired count is within the acceptable range")
	return desired
}

// allowance is how many replicas the policies let come (+1) or go (-1) now. With 50%
// a minute, 6 replicas that were 5 a minute ago may reach 8: 2 more.
func (r *review) allowance(rules autoscalingv2.HPAScalingRules, current int32, direction int) int {
	var allowances []int
	for _, policy := range rules.Policies {
		period, start := seconds(policy.PeriodSeconds), int(current)
		for _, resize := range within(r.history.resizes, period, r.Now) {
			start -= int(resize.replicas)
			r.plan.RecheckAt(resize.at.Add(period))
		}
		step := int(policy.Value)
		if policy.Type == autoscalingv2.PercentScalingPolicy {
			step = int(math.Ceil(float64(start) * float64(policy.Value) / 100))
		}
		allowances = append(allowances, max(0, step-direction*(int(current)-start)))
	}
	switch ptr.Deref(rules.SelectPolicy, autoscalingv2.MaxChangePolicySelect) {
	case autoscalingv2.DisabledPolicySelect:
		return 0
	case autoscalingv2.MinChangePolicySelect:
		return slices.Min(allowances)
	}
	return slices.Max(allowances)
}
