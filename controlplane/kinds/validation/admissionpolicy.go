package validation

import (
	"strings"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	forms "k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/validating"
	"k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions"
	"k8s.io/apiserver/pkg/cel/environment"
)

const maxMatchConditions = 64

func celEnvironment() *environment.EnvSet {
	return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
}

// AdmissionPolicy checks a ValidatingAdmissionPolicy, and compiles its expressions.
func AdmissionPolicy(policy, _ *registrationv1.ValidatingAdmissionPolicy) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &policy.Spec
	failurePolicy(p, spec.FailurePolicy)
	ifSet(p.at("paramKind"), spec.ParamKind, func(p place, kind *registrationv1.ParamKind) {
		_, err := schema.ParseGroupVersion(kind.APIVersion)
		p.at("apiVersion").invalidIf(p.at("apiVersion").present(kind.APIVersion) && err != nil, kind.APIVersion, "must be GROUP/VERSION or VERSION")
		p.at("kind").needs(strings.ToLower(kind.Kind), forms.IsDNS1035Label)
	})
	p.at("matchConstraints").requiredIf(spec.MatchConstraints == nil, "")
	ifSet(p.at("matchConstraints"), spec.MatchConstraints, func(p place, match *registrationv1.MatchResources) {
		p.at("resourceRules").requiredIf(len(match.ResourceRules) == 0, "")
		matchResources(p, match)
	})
	p.at("validations").requiredIf(len(spec.Validations)+len(spec.AuditAnnotations) == 0, "validations or auditAnnotations must contain at least one item")
	policyExpressions(p, spec)
	return errs
}

func policyExpressions(p place, spec *registrationv1.ValidatingAdmissionPolicySpec) {
	compiler, err := cel.NewCompositedCompiler(celEnvironment())
	if err != nil {
		p.add(field.InternalError(p.path, err))
		return
	}
	declared := cel.OptionalVariableDeclarations{HasParams: spec.ParamKind != nil, HasAuthorizer: true}
	matchConditions(p.at("matchConditions"), spec.MatchConditions, compiler, declared.HasParams)
	each(p.at("variables"), spec.Variables, func(p place, v *registrationv1.Variable) {
		p.at("name").needs(v.Name, forms.IsCIdentifier)
		variable := &validating.Variable{Name: v.Name, Expression: v.Expression}
		compiled(p.at("expression"), compiler.CompileAndStoreVariable(variable, declared, environment.NewExpressions))
	})
	each(p.at("validations"), spec.Validations, func(p place, v *registrationv1.Validation) {
		expression(p.at("expression"), compiler, &validating.ValidationCondition{Expression: v.Expression}, declared)
		p.at("message").invalidIf(strings.ContainsAny(strings.TrimSpace(v.Message), "\r\n"), v.Message, "message must not contain line breaks")
		if v.MessageExpression != "" {
			expression(p.at("messageExpression"), compiler, &validating.MessageExpressionCondition{MessageExpression: v.MessageExpression},
				cel.OptionalVariableDeclarations{HasParams: declared.HasParams})
		}
		mayBeOneOf(p.at("reason"), v.Reason, metav1.StatusReasonForbidden, metav1.StatusReasonInvalid, metav1.StatusReasonRequestEntityTooLarge)
	})
	keys := sets.Set[string]{}
	each(p.at("auditAnnotations"), spec.AuditAnnotations, func(p place, a *registrationv1.AuditAnnotation) {
		p.at("key").needs(a.Key, labelKey)
		unique(p.at("key"), keys, a.Key)
		expression(p.at("valueExpression"), compiler, &validating.AuditAnnotationCondition{ValueExpression: a.ValueExpression}, declared)
	})
}

func matchConditions(p place, conditions []registrationv1.MatchCondition, compiler cel.Compiler, hasParams bool) {
	if !p.atMost(len(conditions), maxMatchConditions) {
		return
	}
	names := sets.Set[string]{}
	each(p, conditions, func(p place, condition *registrationv1.MatchCondition) {
		p.at("name").needs(condition.Name, labelKey)
		unique(p.at("name"), names, condition.Name)
		expression(p.at("expression"), compiler, (*matchconditions.MatchCondition)(condition),
			cel.OptionalVariableDeclarations{HasParams: hasParams, HasAuthorizer: true})
	})
}

func expression(p place, compiler cel.Compiler, source cel.ExpressionAccessor, declared cel.OptionalVariableDeclarations) {
	if p.present(strings.TrimSpace(source.GetExpression())) {
		compiled(p, compiler.CompileCELExpression(source, declared, environment.NewExpressions))
	}
}

func compiled(p place, result cel.CompilationResult) {
	if result.Error != nil {
		p.invalid(result.ExpressionAccessor.GetExpression(), result.Error.Detail)
	}
}

func matchResources(p place, match *registrationv1.MatchResources) {
	matchPolicy(p, match.MatchPolicy)
	p.at("namespaceSelector").selector(match.NamespaceSelector)
	p.at("objectSelector").selector(match.ObjectSelector)
	named := func(p place, rule *registrationv1.NamedRuleWithOperations) {
		admissionRule(p, &rule.RuleWithOperations)
	}
	each(p.at("resourceRules"), match.ResourceRules, named)
	each(p.at("excludeResourceRules"), match.ExcludeResourceRules, named)
}

// AdmissionPolicyBinding checks a ValidatingAdmissionPolicyBinding.
func AdmissionPolicyBinding(binding, _ *registrationv1.ValidatingAdmissionPolicyBinding) (errs field.ErrorList) {
	p, spec := root(&errs).at("spec"), &binding.Spec
	p.at("policyName").needs(spec.PolicyName, dnsName)
	ifSet(p.at("matchResources"), spec.MatchResources, matchResources)
	ifSet(p.at("paramRef"), spec.ParamRef, func(p place, ref *registrationv1.ParamRef) {
		p.exactlyOne("name or selector", ref.Name != "", ref.Selector != nil)
		p.at("selector").selector(ref.Selector)
		p.at("parameterNotFoundAction").requiredIf(ref.ParameterNotFoundAction == nil, "")
		mayBeOneOf(p.at("parameterNotFoundAction"), ref.ParameterNotFoundAction, registrationv1.AllowAction, registrationv1.DenyAction)
	})
	p, actions := p.at("validationActions"), sets.Set[registrationv1.ValidationAction]{}
	each(p, spec.ValidationActions, func(p place, action *registrationv1.ValidationAction) {
		oneOf(p, *action, registrationv1.Audit, registrationv1.Deny, registrationv1.Warn)
		unique(p, actions, *action)
	})
	p.requiredIf(len(actions) == 0, "at least one validation action is required")
	p.invalidIf(actions.HasAll(registrationv1.Deny, registrationv1.Warn), spec.ValidationActions, "must not contain both Deny and Warn")
	return errs
}
