package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/fence/ledger"
	"coracle/controlplane/plan"
	"coracle/controlplane/plan/plantest"
	"coracle/controlplane/view"
)

// tamper lets a fault change every plan of the named controllers.
func tamper(fault func(plan.Pass, *plan.Plan), names ...string) Options {
	return Options{Sabotage: func(controller plan.Controller) plan.Controller {
		if sound := controller.Plan; slices.Contains(names, controller.Name) {
			controller.Plan = func(pass plan.Pass) plan.Plan {
				p := sound(pass)
				fault(pass, &p)
				return p
			}
		}
		return controller
	}}
}

func bindWithoutLooking(_ plan.Pass, p *plan.Plan) {
	for _, write := range p.Writes {
		if pod, is := write.Object.(*corev1.Pod); is && write.Verb == plan.Bind && len(pod.Spec.Volumes) == 0 && pod.Spec.Affinity == nil {
			pod.Spec.NodeName = nodeName(1)
		}
	}
}

func emptyOldSetsAtOnce(pass plan.Pass, p *plan.Plan) {
	for _, write := range p.Writes {
		stored, _ := pass.View.Object(view.KeyOf(write.Object)).(*appsv1.ReplicaSet)
		if set, is := write.Object.(*appsv1.ReplicaSet); is && stored != nil && *set.Spec.Replicas < *stored.Spec.Replicas {
			*set.Spec.Replicas = 0
		}
	}
}

func takeSilenceForDeath(pass plan.Pass, p *plan.Plan) {
	if set := pass.View.Object(pass.Subject); set != nil {
		for _, pod := range view.ControlledBy[*corev1.Pod](pass.View, set) {
			if stranded, _ := podstate.Stranded(pass.View, pod, pass.Now); stranded {
				p.Add(plan.Write{Verb: plan.Delete, Object: pod, Options: *metav1.NewDeleteOptions(0)})
			}
		}
	}
}

// provisionForAnyNode must also lose the mark that keeps a node from making a second folder.
func provisionForAnyNode(pass plan.Pass, p *plan.Plan) {
	if pass.Subject.Kind == "Pod" {
		p.Writes = nil
	}
	for _, write := range p.Writes {
		if volume, is := write.Object.(*corev1.PersistentVolume); is && write.Verb == plan.Create {
			volume.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values = []string{nodeName(1), nodeName(2), nodeName(3)}
		}
	}
}

// hurryStatefulSets gives their controller a clock that runs ten times too fast.
func hurryStatefulSets(controller plan.Controller) plan.Controller {
	if sound, origin := controller.Plan, plantest.New(nil).Now; controller.Name == "statefulset-controller" {
		controller.Plan = func(pass plan.Pass) plan.Plan {
			pass.Now = origin.Add(10 * pass.Now.Sub(origin))
			p := sound(pass)
			if !p.Recheck.IsZero() {
				p.Recheck = origin.Add(p.Recheck.Sub(origin)/10 + 1)
			}
			return p
		}
	}
	return controller
}

func neverDelete(_ plan.Pass, p *plan.Plan) {
	p.Writes = slices.DeleteFunc(p.Writes, func(write plan.Write) bool { return write.Verb == plan.Delete })
}

func TestItHasTeeth(t *testing.T) {
	for name, test := range map[string]struct {
		Options
		want string
	}{
		"a scheduler that ignores room":                 {tamper(bindWithoutLooking, "default-scheduler"), "overcommitted"},
		"a Deployment that hurries":                     {tamper(emptyOldSetsAtOnce, "deployment-controller"), "rollout bounds"},
		"a StatefulSet that trusts silence":             {tamper(takeSilenceForDeath, "statefulset-controller"), "two networks"},
		"a volume that is not tied to its node":         {tamper(provisionForAnyNode, "persistentvolume-binder", "pod-volume-controller"), "volume lost"},
		"a fence that does not wait out the lease":      {Options{SabotageTerm: func(term *ledger.Term) { term.Margin = -term.Lease }}, "two networks"},
		"a fence that forgets the last server's leases": {Options{SabotageTerm: func(term *ledger.Term) { term.Start = time.Time{} }}, "two networks"},
		"a canary that does not wait":                   {Options{Sabotage: hurryStatefulSets}, "canary"},
		"a ReplicaSet that keeps its surplus":           {tamper(neverDelete, "replicaset-controller"), "no convergence"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const limit = 2000
			for test.Seed = 0; test.Seed < limit; test.Seed++ {
				if err := Run(test.Options); err != nil && strings.Contains(err.Error(), test.want) {
					t.Log(err)
					return
				}
			}
			t.Errorf("none of %d seeds ended in %q", limit, test.want)
		})
	}
}
