// Package namespace gives each namespace its default ServiceAccount and the
// cluster's root certificate, and empties it when it is deleted.
package namespace

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/kinds"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

const rootCertificateName = "kube-root-ca.crt"

// Controller publishes the certificate, which is in PEM, and deletes custom objects and those of the stored kinds.
func Controller(certificate []byte, stored []*kinds.Kind) plan.Controller {
	e := emptier{}
	for _, kind := range stored {
		e[kind.Name] = kind
	}
	return plan.Controller{Name: "namespace-controller", Kinds: []string{view.KindOf[*corev1.Namespace]()}, Plan: func(pass plan.Pass) plan.Plan {
		switch namespace := view.Get[*corev1.Namespace](pass.View, "", pass.Subject.Name); {
		case namespace == nil: // an object may have been admitted just before the end
			return remove(e.contents(pass.View, pass.Subject.Name))
		case namespace.DeletionTimestamp != nil:
			return e.empty(pass, namespace)
		default:
			return furnish(pass.View, namespace.Name, string(certificate))
		}
	}}
}

func furnish(r *view.Reader, namespace, certificate string) (p plan.Plan) {
	if view.Get[*corev1.ServiceAccount](r, namespace, "default") == nil {
		p.Do(plan.Create, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "default"}})
	}
	data := map[string]string{corev1.ServiceAccountRootCAKey: certificate}
	switch stored := view.Get[*corev1.ConfigMap](r, namespace, rootCertificateName); {
	case stored == nil:
		p.Do(plan.Create, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: rootCertificateName}, Data: data})
	case !maps.Equal(stored.Data, data):
		repaired := stored.DeepCopy()
		repaired.Data = data
		p.Do(plan.Update, repaired)
	}
	return p
}
