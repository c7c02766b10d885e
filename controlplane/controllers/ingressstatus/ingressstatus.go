// Package ingressstatus gives the built-in class's Ingresses their addresses,
// and tells in events of whatever keeps a part of one from being served.
package ingressstatus

import (
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/ingress"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// Controllers returns one that plans for each Ingress, and one for the rivalry among them.
func Controllers() []plan.Controller {
	return []plan.Controller{
		{Name: "ingress-controller", Kinds: []string{view.KindOf[*networkingv1.Ingress]()}, Plan: planIngress},
		{Name: "ingress-conflict-controller", Plan: planConflicts},
	}
}

func planIngress(pass plan.Pass) (p plan.Plan) {
	var warnings []*plan.Event
	object, exists := pass.View.Object(pass.Subject).(*networkingv1.Ingress)
	if exists && ingress.Ours(pass.View, object) {
		addresses, obstacles := addressesOf(pass.View, object)
		publish(pass, &p, object, addresses)
		warnings = append(obstacles, faultsOf(pass, &p, object)...)
	} else {
		withdraw(pass, &p, object)
		if exists {
			warnings = missingClass(pass.View, object)
		}
	}
	tell(pass, &p, warnings)
	return p
}

func missingClass(r *view.Reader, object *networkingv1.Ingress) []*plan.Event {
	class := ingress.ClassName(object)
	if class == "" || view.Get[*networkingv1.IngressClass](r, "", class) != nil {
		return nil
	}
	place := "ingressClassName"
	if object.Annotations[ingress.ClassAnnotation] != "" {
		// A controller may serve the annotation's class with no IngressClass.
		if place = "the annotation " + ingress.ClassAnnotation; len(object.Status.LoadBalancer.Ingress) > 0 {
			return nil
		}
	}
	return []*plan.Event{plan.Warning(object, "ClassNotFound", fmt.Sprintf(
		"There is no IngressClass %q. Install its controller or, to have Coracle serve this Ingress, set %s to %q", class, place, ingress.BuiltinName))}
}

// published tells the addresses that an Ingress got while it was ours from those that a new controller gives it.
type published struct {
	metav1.ObjectMeta
	addresses []networkingv1.IngressLoadBalancerIngress
}

func publish(pass plan.Pass, p *plan.Plan, object *networkingv1.Ingress, addresses []networkingv1.IngressLoadBalancerIngress) {
	setAddresses(p, object, addresses)
	if last := view.Get[*published](pass.View, "", pass.Subject.String()); last == nil || !equality.Semantic.DeepEqual(last.addresses, addresses) {
		p.Do(plan.Remember, &published{metav1.ObjectMeta{Name: pass.Subject.String()}, addresses})
	}
}

// withdraw takes an Ingress that is not ours, or nil.
func withdraw(pass plan.Pass, p *plan.Plan, object *networkingv1.Ingress) {
	last := view.Get[*published](pass.View, "", pass.Subject.String())
	if last == nil {
		return
	}
	if object != nil && equality.Semantic.DeepEqual(object.Status.LoadBalancer.Ingress, last.addresses) {
		setAddresses(p, object, nil)
	}
	p.Do(plan.Forget, last)
}

func setAddresses(p *plan.Plan, object *networkingv1.Ingress, addresses []networkingv1.IngressLoadBalancerIngress) {
	if !equality.Semantic.DeepEqual(object.Status.LoadBalancer.Ingress, addresses) {
		object = object.DeepCopy()
		object.Status.LoadBalancer.Ingress = addresses
		p.Do(plan.UpdateStatus, object)
	}
}

// told holds the warnings that a subject's last pass had.
type told struct {
	metav1.ObjectMeta
	warnings map[string]bool
}

// tell records each warning once for as long as it holds.
func tell(pass plan.Pass, p *plan.Plan, warnings []*plan.Event) {
	now := &told{metav1.ObjectMeta{Name: pass.Subject.String()}, map[string]bool{}}
	before := view.Get[*told](pass.View, "", now.Name)
	for _, warning := range warnings {
		key := string(warning.About.GetUID()) + warning.Message
		if !now.warnings[key] && (before == nil || !before.warnings[key]) {
			p.Record(warning)
		}
		now.warnings[key] = true
	}
	switch {
	case before != nil && len(warnings) == 0:
		p.Do(plan.Forget, before)
	case len(p.Events) > 0 || before != nil && len(before.warnings) != len(now.warnings):
		p.Do(plan.Remember, now)
	}
}
