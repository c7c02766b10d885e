package identity

import (
	"context"
	"crypto/ecdsa"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"coracle/controlplane/view"
)

// Issuer is the issuer of every token, and the audience of those meant for the API.
const Issuer = "https://kubernetes.default.svc.cluster.local"

// deletionLeeway is how long a token outlasts the deletion time of what it is bound to.
const deletionLeeway = time.Minute

// Tokens signs and checks service account tokens. A token works only while its
// account, and the object that it is bound to if any, are in the view.
type Tokens struct {
	Key  *ecdsa.PrivateKey
	View *view.View
}

// The claims have Kubernetes' form, which other programs read.
type claims struct {
	jwt.RegisteredClaims
	Kubernetes struct {
		Namespace string    `json:"namespace"`
		Account   reference `json:"serviceaccount"`
		Pod       reference `json:"pod,omitzero"`
		Secret    reference `json:"secret,omitzero"`
		Node      reference `json:"node,omitzero"`
	} `json:"kubernetes.io"`
}

type reference struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

func referTo(object view.Object) reference { return reference{object.GetName(), object.GetUID()} }

// sign returns a token, bound to a pod, a Secret, a node or nil. With a zero expiry it has none.
func (t *Tokens) sign(account *corev1.ServiceAccount, bound view.Object, audiences []string, now, expires time.Time) (string, error) {
	c := claims{RegisteredClaims: jwt.RegisteredClaims{
		Issuer:   Issuer,
		Subject:  serviceaccount.MakeUsername(account.Namespace, account.Name),
		Audience: audiences,
		IssuedAt: jwt.NewNumericDate(now),
		ID:       string(uuid.NewUUID()),
	}}
	if !expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(expires)
	}
	c.Kubernetes.Namespace, c.Kubernetes.Account = account.Namespace, referTo(account)
	switch bound := bound.(type) {
	case *corev1.Pod:
		c.Kubernetes.Pod, c.Kubernetes.Node.Name = referTo(bound), bound.Spec.NodeName
	case *corev1.Secret:
		c.Kubernetes.Secret = referTo(bound)
	case *corev1.Node:
		c.Kubernetes.Node = referTo(bound)
	}
	return jwt.NewWithClaims(jwt.SigningMethodES256, c).SignedString(t.Key)
}

// AuthenticateToken accepts a live token for one of the context's audiences, by default the API.
func (t *Tokens) AuthenticateToken(ctx context.Context, token string) (*authenticator.Response, bool, error) {
	var c claims
	_, err := jwt.ParseWithClaims(token, &c, func(*jwt.Token) (any, error) { return &t.Key.PublicKey, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodES256.Name}), jwt.WithIssuer(Issuer))
	if err != nil {
		return nil, false, err
	}
	wanted, _ := authenticator.AudiencesFrom(ctx)
	if len(wanted) == 0 {
		wanted = authenticator.Audiences{Issuer}
	}
	audiences := wanted.Intersect(authenticator.Audiences(c.Audience))
	if len(audiences) == 0 {
		return nil, false, fmt.Errorf("token audiences %q is invalid for the target audiences %q", c.Audience, wanted)
	}
	if t.View.Read(func(r *view.Reader) { err = c.checkAlive(r, time.Now()) }); err != nil {
		return nil, false, err
	}
	k := c.Kubernetes
	who := serviceaccount.ServiceAccountInfo{
		Namespace: k.Namespace, Name: k.Account.Name, UID: string(k.Account.UID), CredentialID: "JTI=" + c.ID,
		PodName: k.Pod.Name, PodUID: string(k.Pod.UID), NodeName: k.Node.Name, NodeUID: string(k.Node.UID),
	}
	return &authenticator.Response{User: who.UserInfo(), Audiences: audiences}, true, nil
}

func (c *claims) checkAlive(r *view.Reader, now time.Time) error {
	check := func(kind, namespace string, ref reference) error {
		if ref.UID == "" {
			return nil
		}
		object := r.Object(view.Key{Kind: kind, Namespace: namespace, Name: ref.Name})
		if object == nil || object.GetUID() != ref.UID ||
			object.GetDeletionTimestamp() != nil && now.Sub(object.GetDeletionTimestamp().Time) > deletionLeeway {
			return fmt.Errorf("the token's %s %s has been deleted", strings.ToLower(kind), ref.Name)
		}
		return nil
	}
	k := c.Kubernetes
	return errors.Join(check("ServiceAccount", k.Namespace, k.Account),
		check("Pod", k.Namespace, k.Pod), check("Secret", k.Namespace, k.Secret), check("Node", "", k.Node))
}
