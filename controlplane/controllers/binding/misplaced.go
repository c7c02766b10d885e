package binding

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// MisplacedController fails a new pod that names a node which its own selector or
// affinity rules out. The node cannot, because it does not know its labels.
func MisplacedController() plan.Controller { return plan.For("placement-controller", rejectMisplaced) }

func rejectMisplaced(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	if pod.Spec.NodeName == "" || !podstate.Active(pod) || podstate.Condition(pod, corev1.PodScheduled) != nil {
		return p
	}
	node := view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName)
	if node == nil {
		return p
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		const reason, message = "NodeAffinity", "Predicate NodeAffinity failed: node(s) didn't match Pod's node affinity/selector"
		failed := pod.DeepCopy()
		failed.Status.Phase, failed.Status.Reason, failed.Status.Message = corev1.PodFailed, reason, "Pod was rejected: "+message
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: failed, Done: plan.Warning(pod, reason, message)})
	}
	return p
}
