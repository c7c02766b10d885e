package job

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/controllers/podstate"
)

// The wait before a failed pod's successor doubles from the first to the last.
const firstBackoff, lastBackoff = 10 * time.Second, 6 * time.Minute

// policyFor returns the action of the first rule that a failed pod matches, and why it does.
func (r *run) policyFor(pod *corev1.Pod) (action batchv1.PodFailurePolicyAction, why string) {
	for i, rule := range ptr.Deref(r.job.Spec.PodFailurePolicy, batchv1.PodFailurePolicy{}).Rules {
		matching := fmt.Sprintf("matching %s rule at index %d", rule.Action, i)
		for _, container := range slices.Concat(pod.Status.ContainerStatuses, pod.Status.InitContainerStatuses) {
			if exitMatches(rule.OnExitCodes, &container) {
				return rule.Action, fmt.Sprintf("Container %s for pod %s/%s failed with exit code %d %s",
					container.Name, pod.Namespace, pod.Name, container.State.Terminated.ExitCode, matching)
			}
		}
		for _, pattern := range rule.OnPodConditions {
			if condition := podstate.Condition(pod, pattern.Type); condition != nil && condition.Status == pattern.Status {
				return rule.Action, fmt.Sprintf("Pod %s/%s has condition %s %s", pod.Namespace, pod.Name, pattern.Type, matching)
			}
		}
	}
	return batchv1.PodFailurePolicyActionCount, ""
}

func exitMatches(rule *batchv1.PodFailurePolicyOnExitCodesRequirement, container *corev1.ContainerStatus) bool {
	exit := container.State.Terminated
	return rule != nil && exit != nil && exit.ExitCode != 0 && ptr.Deref(rule.ContainerName, container.Name) == container.Name &&
		slices.Contains(rule.Values, exit.ExitCode) == (rule.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn)
}

func (r *run) ignores(pod *corev1.Pod) bool {
	action, _ := r.policyFor(pod)
	return action == batchv1.PodFailurePolicyActionIgnore
}

// attempt counts the failures of an index that came before one of its pods.
type attempt struct{ failures, ignored int }

func (a attempt) total() int { return a.failures + a.ignored }

func attemptOf(pod *corev1.Pod) attempt {
	failures, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexFailureCountAnnotation]) // absent is zero
	ignored, _ := strconv.Atoi(pod.Annotations[batchv1.JobIndexIgnoredFailureCountAnnotation])
	return attempt{max(0, failures), max(0, ignored)}
}

// attemptAfter returns the attempt of the pod's successor. One that the Job
// itself removed was released first, and is no failure.
func (r *run) attemptAfter(pod *corev1.Pod) attempt {
	next := attemptOf(pod)
	switch {
	case !r.hasFailed(pod) || !tracked(pod) && pod.DeletionTimestamp != nil:
	case r.ignores(pod):
		next.ignored++
	default:
		next.failures++
	}
	return next
}

// latestAttempts returns each index's last pod, for a Job that counts failures by index.
func (r *run) latestAttempts() map[int]*corev1.Pod {
	if r.job.Spec.BackoffLimitPerIndex == nil {
		return nil
	}
	latest := map[int]*corev1.Pod{}
	for _, pod := range r.pods {
		index := r.indexOf(pod)
		rival := latest[index]
		if rival == nil || attemptOf(pod).total() > attemptOf(rival).total() || attemptOf(pod) == attemptOf(rival) && tracked(pod) {
			latest[index] = pod
		}
	}
	return latest
}

// retryAt returns when the Job may make pods again, going by its failures since its last success.
func (r *run) retryAt() time.Time {
	var lastSuccess, lastFailure time.Time
	for _, pod := range r.pods {
		if pod.Status.Phase == corev1.PodSucceeded {
			lastSuccess = later(lastSuccess, endOf(pod))
		}
	}
	failures := 0
	for _, pod := range r.pods {
		if failedByItself(pod) && endOf(pod).After(lastSuccess) {
			failures++
			lastFailure = later(lastFailure, endOf(pod))
		}
	}
	return backOff(lastFailure, failures)
}

// failedByItself leaves out a deleted pod, whose successor has no reason to wait.
func failedByItself(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodFailed && pod.DeletionTimestamp == nil
}

func backOff(from time.Time, failures int) time.Time {
	if failures == 0 {
		return time.Time{}
	}
	return from.Add(min(firstBackoff<<min(failures-1, 10), lastBackoff))
}

// endOf goes by the pod's conditions, which the server dates. A node's clock may be far off.
func endOf(pod *corev1.Pod) time.Time {
	end := pod.CreationTimestamp.Time
	for _, condition := range pod.Status.Conditions {
		end = later(end, condition.LastTransitionTime.Time)
	}
	return end
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
