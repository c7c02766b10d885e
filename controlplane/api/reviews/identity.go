package reviews

import (
	"context"

	authenticationv1 "k8s.io/api/authentication/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
)

func reviewSelf(ctx context.Context, _ string, review *authenticationv1.SelfSubjectReview, _ *metav1.CreateOptions) (runtime.Object, error) {
	sender, _ := request.UserFrom(ctx)
	review.CreationTimestamp, review.Status.UserInfo = metav1.Now(), describe(sender)
	return review, nil
}

func (r reviewer) token(ctx context.Context, _ string, review *authenticationv1.TokenReview, _ *metav1.CreateOptions) (runtime.Object, error) {
	if review.Spec.Token == "" {
		return nil, apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	review.Status = authenticationv1.TokenReviewStatus{}
	found, known, err := r.tokens.AuthenticateToken(authenticator.WithAudiences(ctx, review.Spec.Audiences), review.Spec.Token)
	if err != nil {
		review.Status.Error = err.Error()
	} else if known {
		who := describe(found.User)
		who.Groups = append(who.Groups, user.AllAuthenticated)
		review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: who, Audiences: found.Audiences}
	}
	return review, nil
}

func describe(who user.Info) authenticationv1.UserInfo {
	extra := map[string]authenticationv1.ExtraValue{}
	for key, values := range who.GetExtra() {
		extra[key] = values
	}
	return authenticationv1.UserInfo{Username: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: extra}
}
