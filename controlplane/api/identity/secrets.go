package identity

import (
	"bytes"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// SecretController fills each Secret of the service-account-token type with a token
// that lasts as long as the Secret, and deletes the Secret when its account is gone.
func (t *Tokens) SecretController(caCertificate []byte) plan.Controller {
	return plan.For("token-controller", func(pass plan.Pass, secret *corev1.Secret) (p plan.Plan) {
		if secret.Type != corev1.SecretTypeServiceAccountToken || secret.DeletionTimestamp != nil {
			return p
		}
		account := view.Get[*corev1.ServiceAccount](pass.View, secret.Namespace, secret.Annotations[corev1.ServiceAccountNameKey])
		issuedTo := secret.Annotations[corev1.ServiceAccountUIDKey]
		if issuedTo != "" && (account == nil || issuedTo != string(account.UID)) {
			p.Do(plan.Delete, secret)
		} else if account != nil {
			t.fill(&p, secret, account, caCertificate, pass.Now)
		}
		return p
	})
}

func (t *Tokens) fill(p *plan.Plan, secret *corev1.Secret, account *corev1.ServiceAccount, caCertificate []byte, now time.Time) {
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	data[corev1.ServiceAccountRootCAKey], data[corev1.ServiceAccountNamespaceKey] = caCertificate, []byte(secret.Namespace)
	if len(data[corev1.ServiceAccountTokenKey]) == 0 {
		token, err := t.sign(account, secret, []string{Issuer}, now, time.Time{})
		if err != nil {
			p.Record(plan.Warning(secret, "TokenNotIssued", err.Error()))
			return
		}
		data[corev1.ServiceAccountTokenKey] = []byte(token)
	}
	if !maps.EqualFunc(data, secret.Data, bytes.Equal) {
		secret = secret.DeepCopy()
		secret.Data = data
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, corev1.ServiceAccountUIDKey, string(account.UID))
		p.Do(plan.Update, secret)
	}
}
