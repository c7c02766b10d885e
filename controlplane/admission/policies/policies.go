// Package policies evaluates one set of ValidatingAdmissionPolicies, through k8s.io/apiserver's dispatcher.
package policies

import (
	"context"
	"slices"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/generic"
	"k8s.io/apiserver/pkg/admission/plugin/policy/matching"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
)

// Config is what policies are evaluated with.
type Config struct {
	Rights authorizer.UnconditionalAuthorizer
	// Namespaces is asked only to get a namespace.
	Namespaces kubernetes.Interface
	Params     Params
}

// A Set holds the policies that are bound, compiled.
type Set struct {
	params     Params
	hooks      []validating.PolicyHook
	dispatcher generic.Dispatcher[validating.PolicyHook]
}

// New compiles each policy that has a binding.
func New(config Config, policies []*validating.Policy, bindings []*validating.PolicyBinding) *Set {
	matcher := matching.NewMatcher(corelisters.NewNamespaceLister(newIndexer()), config.Namespaces)
	set := &Set{params: config.Params, dispatcher: validating.NewDispatcher(config.Rights, generic.NewPolicyMatcher(matcher))}
	bound := map[string][]*validating.PolicyBinding{}
	for _, binding := range bindings {
		bound[binding.Spec.PolicyName] = append(bound[binding.Spec.PolicyName], binding)
	}
	for _, policy := range policies {
		if len(bound[policy.Name]) > 0 {
			hook := validating.PolicyHook{Policy: policy, Bindings: bound[policy.Name]}
			hook.Evaluator, hook.ConfigurationError = compile(policy)
			set.hooks = append(set.hooks, hook)
		}
	}
	return set
}

// Validate refuses, or warns of, a write that fails a policy.
func (s *Set) Validate(ctx context.Context, a admission.Attributes, o admission.ObjectInterfaces) error {
	// No policy may keep itself from being mended, or get in the way of a review.
	switch of := a.GetResource(); of.Group {
	case authenticationv1.GroupName, authorizationv1.GroupName:
		return nil
	case registrationv1.GroupName:
		if of.Resource == "validatingadmissionpolicies" || of.Resource == "validatingadmissionpolicybindings" {
			return nil
		}
	}
	hooks := slices.Clone(s.hooks)
	for i := range hooks {
		s.params.attach(ctx, &hooks[i])
	}
	return s.dispatcher.Dispatch(ctx, a, o, hooks)
}

// compile leaves out the audit annotations, since nothing is audited.
func compile(policy *validating.Policy) (validating.Validator, error) {
	compiler, err := cel.NewCompositedCompiler(environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion()))
	if err != nil {
		return nil, err
	}
	spec := &policy.Spec
	declared := cel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	for _, v := range spec.Variables {
		compiler.CompileAndStoreVariable(&validating.Variable{Name: v.Name, Expression: v.Expression}, declared, environment.StoredExpressions)
	}
	var conditions, checks, messages []cel.ExpressionAccessor
	for _, condition := range spec.MatchConditions {
		conditions = append(conditions, (*matchconditions.MatchCondition)(&condition))
	}
	for i, v := range spec.Validations {
		checks, messages = append(checks, &validating.ValidationCondition{Expression: v.Expression, Message: v.Message, Reason: v.Reason}), append(messages, nil)
		if v.MessageExpression != "" {
			messages[i] = &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression}
		}
	}
	all := func(expressions []cel.ExpressionAccessor) cel.ConditionEvaluator {
		return compiler.CompileCondition(expressions, declared, environment.StoredExpressions)
	}
	matcher := matchconditions.NewMatcher(all(conditions), spec.FailurePolicy, "policy", "validate", policy.Name)
	return validating.NewValidator(all(checks), matcher, all(nil), all(messages), spec.FailurePolicy, nil), nil
}
