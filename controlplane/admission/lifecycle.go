package admission

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"coracle/controlplane/view"
)

var (
	errSystemNamespace = errors.New("this namespace may not be deleted")
	errSystemClass     = errors.New("this is a system priority class and cannot be deleted")

	// permanent maps a resource and a name to why that object cannot be deleted.
	permanent = map[string]map[string]error{
		"namespaces": {
			metav1.NamespaceDefault: errSystemNamespace,
			metav1.NamespaceSystem:  errSystemNamespace,
			metav1.NamespacePublic:  errSystemNamespace,
		},
		"priorityclasses": {"system-node-critical": errSystemClass, "system-cluster-critical": errSystemClass},
	}
)

// ToNamespace refuses new objects in a namespace that is missing or going.
func ToNamespace(r *view.Reader, resource schema.GroupResource, object view.Object) error {
	name := object.GetNamespace()
	if name == "" {
		return nil
	}
	namespace := view.Get[*corev1.Namespace](r, "", name)
	if namespace == nil {
		return apierrors.NewNotFound(corev1.Resource("namespaces"), name)
	}
	if namespace.DeletionTimestamp == nil {
		return nil
	}
	err := apierrors.NewForbidden(resource, displayName(object),
		fmt.Errorf("unable to create new content in namespace %s because it is being terminated", name))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    corev1.NamespaceTerminatingCause,
		Message: fmt.Sprintf("namespace %s is being terminated", name),
		Field:   "metadata.namespace",
	}}
	return err
}

// taintNotReady keeps pods off a new node until its health is known.
func taintNotReady(node *corev1.Node) {
	taint := corev1.Taint{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}
	if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
		node.Spec.Taints = append(node.Spec.Taints, taint)
	}
}
