package admission

import (
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"

	"coracle/controlplane/view"
)

// ReadGrounds reads what can make admission refuse a write in a namespace. A controller
// that was refused is thereby woken as soon as quota is freed or a rule changes.
func ReadGrounds(r *view.Reader, namespace string) {
	view.Get[*corev1.Namespace](r, "", namespace)
	view.InNamespace[*corev1.ResourceQuota](r, namespace)
	view.InNamespace[*corev1.LimitRange](r, namespace)
	view.InNamespace[*corev1.ServiceAccount](r, namespace)
	view.All[*registrationv1.MutatingWebhookConfiguration](r)
	view.All[*registrationv1.ValidatingWebhookConfiguration](r)
	view.All[*registrationv1.ValidatingAdmissionPolicy](r)
	view.All[*registrationv1.ValidatingAdmissionPolicyBinding](r)
}
