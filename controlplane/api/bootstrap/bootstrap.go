// Package bootstrap plans the objects that a cluster starts with. All but the default
// storage class come back when deleted, and edits to them are kept.
package bootstrap

import (
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/api/rbac"
	"coracle/controlplane/ingress"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/localvolume"
)

// Controller makes what is missing, and points the `kubernetes` Service, which has
// clusterIP, at the server.
func Controller(clusterIP netip.Addr, server netip.AddrPort) plan.Controller {
	return plan.Controller{Name: "coracle-server", Plan: func(pass plan.Pass) (p plan.Plan) {
		// The default namespace cannot be deleted, so only a new cluster lacks it.
		if view.Get[*corev1.Namespace](pass.View, "", metav1.NamespaceDefault) == nil {
			createMissing(&p, pass.View, standardClass())
		}
		for _, name := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
			createMissing(&p, pass.View, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}})
		}
		createMissing(&p, pass.View,
			priority("system-cluster-critical", 2_000_000_000, "For pods that the cluster needs, and that may move to another node."),
			priority("system-node-critical", 2_000_001_000, "For pods that their node needs."))
		createMissing(&p, pass.View, rbac.Defaults()...)
		createMissing(&p, pass.View, ingress.Builtin())
		planService(&p, pass.View, clusterIP, server)
		return p
	}}
}

func createMissing(p *plan.Plan, r *view.Reader, objects ...view.Object) {
	for _, object := range objects {
		if r.Object(view.KeyOf(object)) == nil {
			p.Do(plan.Create, object)
		}
	}
}

func standardClass() *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:           metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
		Provisioner:          localvolume.Provisioner,
		ReclaimPolicy:        new(corev1.PersistentVolumeReclaimDelete),
		VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
		AllowVolumeExpansion: new(true),
	}
}

func priority(name string, value int32, description string) *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Value: value, Description: description}
}
