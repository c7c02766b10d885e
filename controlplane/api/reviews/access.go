// Package reviews answers questions about identities and rights, such as those of
// `kubectl auth whoami` and `kubectl auth can-i`. Nothing of them is stored.
package reviews

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/api/rbac"
)

type reviewer struct {
	rights rbac.Authorizer
	tokens authenticator.Token
}

// Endpoints returns the resources of authentication.k8s.io and authorization.k8s.io.
func Endpoints(rights rbac.Authorizer, tokens authenticator.Token) []endpoint.Endpoint {
	r := reviewer{rights, tokens}
	authentication, authorization := authenticationv1.SchemeGroupVersion.WithResource, authorizationv1.SchemeGroupVersion.WithResource
	return []endpoint.Endpoint{
		endpoint.ForAction(authentication("selfsubjectreviews"), "", false, reviewSelf),
		endpoint.ForAction(authentication("tokenreviews"), "", false, r.token),
		endpoint.ForAction(authorization("subjectaccessreviews"), "", false, r.access),
		endpoint.ForAction(authorization("localsubjectaccessreviews"), "", true, r.localAccess),
		endpoint.ForAction(authorization("selfsubjectaccessreviews"), "", false, r.ownAccess),
		endpoint.ForAction(authorization("selfsubjectrulesreviews"), "", false, r.ownRules),
	}
}

var spec = field.NewPath("spec")

func invalid(kind string, problem *field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Group: authorizationv1.GroupName, Kind: kind}, "", field.ErrorList{problem})
}

func (r reviewer) access(ctx context.Context, _ string, review *authorizationv1.SubjectAccessReview, _ *metav1.CreateOptions) (_ runtime.Object, err error) {
	review.Status, err = r.decide(ctx, "SubjectAccessReview", review.Spec)
	return review, err
}

func (r reviewer) localAccess(ctx context.Context, _ string, review *authorizationv1.LocalSubjectAccessReview, _ *metav1.CreateOptions) (_ runtime.Object, err error) {
	const kind = "LocalSubjectAccessReview"
	if asked := review.Spec.ResourceAttributes; asked == nil || asked.Namespace != request.NamespaceValue(ctx) {
		return nil, invalid(kind, field.Required(spec.Child("resourceAttributes", "namespace"), "must match metadata.namespace"))
	}
	review.Status, err = r.decide(ctx, kind, review.Spec)
	return review, err
}

func (r reviewer) ownAccess(ctx context.Context, _ string, review *authorizationv1.SelfSubjectAccessReview, _ *metav1.CreateOptions) (_ runtime.Object, err error) {
	sender, _ := request.UserFrom(ctx)
	review.Status, err = r.decide(ctx, "SelfSubjectAccessReview", authorizationv1.SubjectAccessReviewSpec{
		User: sender.GetName(), Groups: sender.GetGroups(),
		ResourceAttributes: review.Spec.ResourceAttributes, NonResourceAttributes: review.Spec.NonResourceAttributes,
	})
	return review, err
}

func (r reviewer) decide(ctx context.Context, kind string, asked authorizationv1.SubjectAccessReviewSpec) (status authorizationv1.SubjectAccessReviewStatus, err error) {
	attributes := authorizer.AttributesRecord{User: &user.DefaultInfo{Name: asked.User, Groups: asked.Groups}}
	switch resource, other := asked.ResourceAttributes, asked.NonResourceAttributes; {
	case asked.User == "" && len(asked.Groups) == 0:
		return status, invalid(kind, field.Required(spec.Child("user"), "at least one of user or group must be specified"))
	case (resource == nil) == (other == nil):
		return status, invalid(kind, field.Required(spec.Child("resourceAttributes"), "exactly one of nonResourceAttributes or resourceAttributes must be specified"))
	case resource == nil:
		attributes.Verb, attributes.Path = other.Verb, other.Path
	default:
		attributes.ResourceRequest, attributes.Verb, attributes.APIGroup = true, resource.Verb, resource.Group
		attributes.Resource, attributes.Subresource = resource.Resource, resource.Subresource
		attributes.Namespace, attributes.Name = resource.Namespace, resource.Name
	}
	decision, reason, err := r.rights.Authorize(ctx, attributes)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: reason}, err
}

func (r reviewer) ownRules(ctx context.Context, _ string, review *authorizationv1.SelfSubjectRulesReview, _ *metav1.CreateOptions) (runtime.Object, error) {
	if review.Spec.Namespace == "" {
		return nil, apierrors.NewBadRequest("no namespace on request")
	}
	sender, _ := request.UserFrom(ctx)
	status := authorizationv1.SubjectRulesReviewStatus{
		ResourceRules: []authorizationv1.ResourceRule{}, NonResourceRules: []authorizationv1.NonResourceRule{},
	}
	for _, rule := range r.rights.Rules(sender, review.Spec.Namespace) {
		if len(rule.Resources) > 0 {
			status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
				Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
			})
		} else {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
		}
	}
	review.Status = status
	return review, nil
}
