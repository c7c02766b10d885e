// Package endpoints publishes the pods behind each Service as EndpointSlices and
// Endpoints, and mirrors hand-made Endpoints into slices.
package endpoints

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// The marks by which Kubernetes' tools tell who keeps an object.
const (
	sliceManager       = "endpointslice-controller.k8s.io"
	mirrorManager      = "endpointslicemirroring-controller.k8s.io"
	legacyManagerLabel = "endpoints.kubernetes.io/managed-by"
	legacyManager      = "endpoint-controller"
)

// Controllers publish the pods that Services select, and the addresses that users list.
func Controllers() []plan.Controller {
	return []plan.Controller{
		{Name: legacyManager, Kinds: []string{view.KindOf[*corev1.Service]()}, Plan: planService},
		plan.For("endpoint-slice-mirroring-controller", planMirror),
	}
}

func planService(pass plan.Pass) (p plan.Plan) {
	namespace, name := pass.Subject.Namespace, pass.Subject.Name
	service := view.Get[*corev1.Service](pass.View, namespace, name)
	legacy := view.Get[*legacyEndpoints](pass.View, namespace, name)
	if service == nil {
		if legacy != nil && legacy.DeletionTimestamp == nil {
			p.Do(plan.Delete, legacy)
		}
		return p
	}
	set := sliceSet{owner: service, manager: sliceManager, labels: labelsOf(service)}
	if !selectsPods(service) {
		return set.reconcile(pass.View, nil)
	}
	groups := backendsOf(pass.View, service)
	// Slices carry the traffic, so they go first.
	p = set.reconcile(pass.View, groups)
	p.Add(legacyWrites(service, legacy, groups)...)
	return p
}

func selectsPods(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func labelsOf(service *corev1.Service) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, service.Labels)
	if delete(labels, corev1.IsHeadlessService); service.Spec.ClusterIP == corev1.ClusterIPNone {
		labels[corev1.IsHeadlessService] = ""
	}
	return labels
}

func planMirror(pass plan.Pass, legacy *legacyEndpoints) (p plan.Plan) {
	service := view.Get[*corev1.Service](pass.View, legacy.Namespace, legacy.Name)
	if service == nil && legacy.Labels[legacyManagerLabel] == legacyManager && legacy.DeletionTimestamp == nil {
		p.Do(plan.Delete, legacy) // its Service went while no controller ran
		return p
	}
	set := sliceSet{owner: legacy, manager: mirrorManager, labels: legacy.Labels}
	keptByAPI := legacy.Namespace == metav1.NamespaceDefault && legacy.Name == "kubernetes"
	if service == nil || len(service.Spec.Selector) > 0 || keptByAPI || legacy.Labels[discoveryv1.LabelSkipMirror] == "true" {
		return set.reconcile(pass.View, nil)
	}
	return set.reconcile(pass.View, mirrored(legacy))
}
