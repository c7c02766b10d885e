package validation

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
)

const maxPolicyRules = 20

// Job checks a Job.
func Job(job, old *batchv1.Job) (errs field.ErrorList) {
	top := root(&errs)
	p, spec := top.at("spec"), &job.Spec
	jobSpec(p, spec)
	selectsTemplate(p, spec.Selector, &spec.Template)
	if completions := ptr.Deref(spec.Completions, 0); indexed(spec) && completions > 0 {
		hostname := fmt.Sprintf("%s-%d", job.Name, completions-1)
		top.at("metadata", "name").invalidIf(len(dnsLabel(hostname)) > 0, job.Name, "will not able to create pod with invalid DNS label "+hostname)
	}
	switch {
	case old != nil:
		jobUpdate(p, spec, old)
	case !ptr.Deref(spec.ManualSelector, false):
		generatedSelector(p, job)
	}
	return errs
}

func indexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// generatedSelector checks that a Job picks its own pods and no others.
func generatedSelector(p place, job *batchv1.Job) {
	uid := string(job.UID)
	own := labels.Set{batchv1.ControllerUidLabel: uid, "controller-uid": uid, batchv1.JobNameLabel: job.Name, "job-name": job.Name}
	for _, key := range slices.Sorted(maps.Keys(own)) {
		p.at("template", "metadata", "labels").key(key).invalidIf(job.Spec.Template.Labels[key] != own[key],
			job.Spec.Template.Labels[key], "must be '"+own[key]+"'")
	}
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	p.at("selector").invalidIf(err == nil && !selector.Matches(own), job.Spec.Selector, "`selector` not auto-generated")
}

func jobSpec(p place, spec *batchv1.JobSpec) {
	limited(p.at("parallelism"), spec.Parallelism, MaxReplicas)
	limited(p.at("completions"), spec.Completions, MaxCompletions)
	limited(p.at("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, MaxSeconds)
	atLeast(p.at("backoffLimit"), spec.BackoffLimit, 0)
	atLeast(p.at("ttlSecondsAfterFinished"), spec.TTLSecondsAfterFinished, 0)
	if spec.ManagedBy != nil {
		p.add(forms.IsDomainPrefixedPath(p.at("managedBy").path, *spec.ManagedBy)...)
	}
	jobIndexes(p, spec)
	podTemplate(p.at("template"), &spec.Template)

	restart, policy := p.at("template", "spec", "restartPolicy"), spec.Template.Spec.RestartPolicy
	restart.requiredIf(policy == corev1.RestartPolicyAlways, `valid values: "OnFailure", "Never"`)
	if spec.PodFailurePolicy == nil {
		mayBeOneOf(p.at("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed, batchv1.TerminatingOrFailed)
		return
	}
	mayBeOneOf(p.at("podReplacementPolicy"), spec.PodReplacementPolicy, batchv1.Failed)
	restart.invalidIf(policy == corev1.RestartPolicyOnFailure, policy, `only "Never" is supported when podFailurePolicy is specified`)
	if rules := p.at("podFailurePolicy", "rules"); rules.atMost(len(spec.PodFailurePolicy.Rules), maxPolicyRules) {
		each(rules, spec.PodFailurePolicy.Rules, func(p place, rule *batchv1.PodFailurePolicyRule) { failureRule(p, rule, spec) })
	}
}

func jobIndexes(p place, spec *batchv1.JobSpec) {
	mayBeOneOf(p.at("completionMode"), spec.CompletionMode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	if !indexed(spec) {
		const why = "requires indexed completion mode"
		p.at("backoffLimitPerIndex").forbiddenIf(spec.BackoffLimitPerIndex != nil, why)
		p.at("maxFailedIndexes").forbiddenIf(spec.MaxFailedIndexes != nil, why)
		p.at("successPolicy").forbiddenIf(spec.SuccessPolicy != nil, why)
		return
	}
	completions := ptr.Deref(spec.Completions, 0)
	p.at("completions").requiredIf(spec.Completions == nil, "when completion mode is Indexed")
	atLeast(p.at("backoffLimitPerIndex"), spec.BackoffLimitPerIndex, 0)
	p.at("backoffLimitPerIndex").requiredIf(spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil, "when maxFailedIndexes is specified")
	between(p.at("maxFailedIndexes"), spec.MaxFailedIndexes, 0, completions)
	if spec.SuccessPolicy == nil {
		return
	}
	rules := p.at("successPolicy", "rules")
	rules.requiredIf(len(spec.SuccessPolicy.Rules) == 0, "at least one rules must be specified when the successPolicy is specified")
	rules.atMost(len(spec.SuccessPolicy.Rules), maxPolicyRules)
	each(rules, spec.SuccessPolicy.Rules, func(p place, rule *batchv1.SuccessPolicyRule) {
		p.requiredIf(rule.SucceededCount == nil && rule.SucceededIndexes == nil, "at least one of succeededCount or succeededIndexes must be specified")
		candidates := completions
		if rule.SucceededIndexes != nil {
			candidates = countIndexes(p.at("succeededIndexes"), *rule.SucceededIndexes, completions)
		}
		between(p.at("succeededCount"), rule.SucceededCount, 0, candidates)
	})
}

// countIndexes checks a list such as "1,3-5", and returns how many indexes it holds.
func countIndexes(p place, list string, completions int32) (count int32) {
	previous := -1
	for interval := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil || first <= previous || last < first || last >= int(completions) {
			p.invalid(list, `must list increasing indexes below completions, such as "1,3-5"`)
			return completions
		}
		previous, count = last, count+int32(last-first+1)
	}
	return count
}

func failureRule(p place, rule *batchv1.PodFailurePolicyRule, spec *batchv1.JobSpec) {
	oneOf(p.at("action"), rule.Action, batchv1.PodFailurePolicyActionCount, batchv1.PodFailurePolicyActionFailIndex,
		batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
	p.at("action").invalidIf(rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil,
		rule.Action, "requires the backoffLimitPerIndex to be set")
	p.exactlyOne("`onExitCodes` or `onPodConditions`", rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0)
	each(p.at("onPodConditions"), rule.OnPodConditions, func(p place, pattern *batchv1.PodFailurePolicyOnPodConditionsPattern) {
		p.at("type").is(string(pattern.Type), labelKey)
		oneOf(p.at("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
	})
	codes := rule.OnExitCodes
	if codes == nil {
		return
	}
	p = p.at("onExitCodes")
	oneOf(p.at("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	if name := codes.ContainerName; name != nil {
		named := func(c corev1.Container) bool { return c.Name == *name }
		pod := &spec.Template.Spec
		p.at("containerName").invalidIf(!slices.ContainsFunc(pod.Containers, named) && !slices.ContainsFunc(pod.InitContainers, named),
			*name, "must be one of the container or initContainer names in the pod template")
	}
	values := p.at("values")
	values.invalidIf(len(codes.Values) == 0, codes.Values, "at least one value is required")
	values.invalidIf(!slices.IsSorted(codes.Values), codes.Values, "must be ordered")
	values.invalidIf(codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn && slices.Contains(codes.Values, 0), codes.Values, "must not be 0 for the In operator")
}

func jobUpdate(p place, spec *batchv1.JobSpec, oldJob *batchv1.Job) {
	old := &oldJob.Spec
	if !indexed(spec) {
		p.at("completions").immutable(spec.Completions, old.Completions)
	} else if !ptr.Equal(spec.Completions, old.Completions) {
		p.at("completions").invalidIf(!ptr.Equal(spec.Completions, spec.Parallelism), spec.Completions, "can only be modified in tandem with spec.parallelism")
	}
	p.at("selector").immutable(spec.Selector, old.Selector)
	p.at("completionMode").immutable(spec.CompletionMode, old.CompletionMode)
	p.at("podFailurePolicy").immutable(spec.PodFailurePolicy, old.PodFailurePolicy)
	p.at("backoffLimitPerIndex").immutable(spec.BackoffLimitPerIndex, old.BackoffLimitPerIndex)
	p.at("managedBy").immutable(spec.ManagedBy, old.ManagedBy)
	p.at("successPolicy").immutable(spec.SuccessPolicy, old.SuccessPolicy)

	// Until it first runs, a suspended Job may still be steered to other nodes.
	template := spec.Template
	if ptr.Deref(old.Suspend, false) && oldJob.Status.StartTime == nil {
		template.Labels, template.Annotations = old.Template.Labels, old.Template.Annotations
		template.Spec.Tolerations, template.Spec.SchedulingGates = old.Template.Spec.Tolerations, old.Template.Spec.SchedulingGates
		keepNodeChoice(&template.Spec, &old.Template.Spec)
	}
	p.at("template").invalidIf(!same(template, old.Template), field.OmitValueType{}, "field is immutable")
}
