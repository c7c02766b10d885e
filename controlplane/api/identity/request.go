package identity

import (
	"context"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/util/dryrun"

	"coracle/controlplane/api/endpoint"
	"coracle/controlplane/view"
)

// The lifetimes of a token, in seconds.
const (
	shortestLife = 600
	defaultLife  = 3600
	longestLife  = 1 << 32
)

// Endpoint returns serviceaccounts/token.
func (t *Tokens) Endpoint() endpoint.Endpoint {
	return endpoint.ForAction(corev1.SchemeGroupVersion.WithResource("serviceaccounts"), "token", true,
		func(ctx context.Context, name string, asked *authenticationv1.TokenRequest, options *metav1.CreateOptions) (runtime.Object, error) {
			asked.Namespace, asked.Name, asked.CreationTimestamp = request.NamespaceValue(ctx), name, metav1.Now()
			err := t.Issue(asked)
			if dryrun.IsDryRun(options.DryRun) {
				asked.Status.Token = ""
			}
			return asked, err
		})
}

// Issue fills in the status of a request for a token of the account that its metadata names.
func (t *Tokens) Issue(asked *authenticationv1.TokenRequest) (err error) {
	spec := &asked.Spec
	if len(spec.Audiences) == 0 {
		spec.Audiences = []string{Issuer}
	}
	if spec.ExpirationSeconds == nil {
		spec.ExpirationSeconds = new(int64(defaultLife))
	}
	seconds := *spec.ExpirationSeconds
	if seconds < shortestLife || seconds > longestLife {
		return apierrors.NewInvalid(schema.GroupKind{Group: authenticationv1.GroupName, Kind: "TokenRequest"}, asked.Name, field.ErrorList{
			field.Invalid(field.NewPath("spec", "expirationSeconds"), seconds, "may not specify a duration less than 10 minutes or larger than 2^32 seconds"),
		})
	}
	var account *corev1.ServiceAccount
	var bound view.Object
	t.View.Read(func(r *view.Reader) {
		if account = view.Get[*corev1.ServiceAccount](r, asked.Namespace, asked.Name); account == nil {
			err = apierrors.NewNotFound(corev1.Resource("serviceaccounts"), asked.Name)
		} else if spec.BoundObjectRef != nil {
			bound, err = findBound(r, account, spec.BoundObjectRef)
		}
	})
	if err != nil {
		return err
	}
	now := time.Now()
	expires := now.Add(time.Duration(seconds) * time.Second)
	asked.Status.ExpirationTimestamp = metav1.NewTime(expires)
	asked.Status.Token, err = t.sign(account, bound, spec.Audiences, now, expires)
	return err
}

func findBound(r *view.Reader, account *corev1.ServiceAccount, ref *authenticationv1.BoundObjectReference) (view.Object, error) {
	resource, bindable := map[string]string{"Pod": "pods", "Secret": "secrets", "Node": "nodes"}[ref.Kind]
	if !bindable {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("cannot bind a token to a %q; bind it to a Pod, Secret or Node", ref.Kind))
	}
	key := view.Key{Kind: ref.Kind, Namespace: account.Namespace, Name: ref.Name}
	if ref.Kind == "Node" {
		key.Namespace = ""
	}
	bound := r.Object(key)
	if bound == nil {
		return nil, apierrors.NewNotFound(corev1.Resource(resource), ref.Name)
	}
	if ref.UID != "" && ref.UID != bound.GetUID() {
		return nil, apierrors.NewConflict(corev1.Resource(resource), ref.Name, fmt.Errorf("its UID is %s, not %s: it was deleted and made again", bound.GetUID(), ref.UID))
	}
	if pod, isPod := bound.(*corev1.Pod); isPod && pod.Spec.ServiceAccountName != account.Name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q to pod running with different serviceaccount name.", account.Name))
	}
	return bound, nil
}
