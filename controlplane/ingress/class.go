// Package ingress says which Ingresses the built-in class serves, and what each
// means to a node. It does no I/O.
package ingress

import (
	"cmp"
	"slices"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"coracle/controlplane/view"
)

const (
	// BuiltinName is the class that every cluster has.
	BuiltinName = "coracle"
	// Controller makes a class of any name ours.
	Controller = "coracle/ingress"
	// ClassAnnotation is the older form of spec.ingressClassName.
	ClassAnnotation = "kubernetes.io/ingress.class"
)

// Builtin returns the class that every cluster has.
func Builtin() *networkingv1.IngressClass {
	return &networkingv1.IngressClass{
		ObjectMeta: metav1.ObjectMeta{Name: BuiltinName, Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}},
		Spec:       networkingv1.IngressClassSpec{Controller: Controller},
	}
}

// DefaultClass returns the newest class that is marked as the default, or nil. The
// built-in one comes last whatever its age, since no user asked for it.
func DefaultClass(r *view.Reader) (chosen *networkingv1.IngressClass) {
	for _, class := range view.All[*networkingv1.IngressClass](r) {
		if class.Annotations[networkingv1.AnnotationIsDefaultIngressClass] != "true" {
			continue
		}
		if chosen == nil || chosen.Name == BuiltinName || class.Name != BuiltinName && chosen.CreationTimestamp.Before(&class.CreationTimestamp) {
			chosen = class
		}
	}
	return chosen
}

// SetDefaultClass completes a new Ingress that names no class.
func SetDefaultClass(r *view.Reader, ingress *networkingv1.Ingress) {
	if _, annotated := ingress.Annotations[ClassAnnotation]; annotated || ingress.Spec.IngressClassName != nil {
		return
	}
	if class := DefaultClass(r); class != nil {
		ingress.Spec.IngressClassName = new(class.Name)
	}
}

// ClassName is empty for an Ingress that names none.
func ClassName(ingress *networkingv1.Ingress) string {
	return cmp.Or(ingress.Annotations[ClassAnnotation], ptr.Deref(ingress.Spec.IngressClassName, ""))
}

// Ours says whether the nodes serve an Ingress. One that names no class, as after `kubectl replace`, follows the default.
func Ours(r *view.Reader, ingress *networkingv1.Ingress) bool {
	var class *networkingv1.IngressClass
	if name := ClassName(ingress); name == "" {
		class = DefaultClass(r)
	} else if class = view.Get[*networkingv1.IngressClass](r, "", name); class == nil {
		// The built-in class comes back at once when it is deleted.
		return name == BuiltinName
	}
	return class != nil && class.Spec.Controller == Controller
}

// Served lists the Ingresses that are ours, the oldest first.
func Served(r *view.Reader) []*networkingv1.Ingress {
	served := slices.DeleteFunc(view.All[*networkingv1.Ingress](r), func(ingress *networkingv1.Ingress) bool { return !Ours(r, ingress) })
	slices.SortFunc(served, func(a, b *networkingv1.Ingress) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(nameOf(a), nameOf(b)))
	})
	return served
}

func nameOf(ingress *networkingv1.Ingress) string { return ingress.Namespace + "/" + ingress.Name }
