package binding

import (
	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/view"
)

// MisplacedController fails a new pod that names a node which its own selector or
// affinity rules out, or whose NoExecute taint it does not tolerate. The node
// cannot, because it knows neither its labels nor its taints.
func MisplacedController() plan.Controller { return plan.For("placement-controller", rejectMisplaced) }

func rejectMisplaced(pass plan.Pass, pod *corev1.Pod) (p plan.Plan) {
	if pod.Spec.NodeName == "" || !podstate.Active(pod) || podstate.Condition(pod, corev1.PodScheduled) != nil {
		return p
	}
	node := view.Get[*corev1.Node](pass.View, "", pod.Spec.NodeName)
	if node == nil {
		return p
	}
	if reason, why := misfit(pod, node); reason != "" {
		message := "Predicate " + reason + " failed: " + why
		failed := pod.DeepCopy()
		failed.Status.Phase, failed.Status.Reason, failed.Status.Message = corev1.PodFailed, reason, "Pod was rejected: "+message
		p.Add(plan.Write{Verb: plan.UpdateStatus, Object: failed, Done: plan.Warning(pod, reason, message)})
	}
	return p
}

func misfit(pod *corev1.Pod, node *corev1.Node) (reason, why string) {
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return "NodeAffinity", "node(s) didn't match Pod's node affinity/selector"
	}
	evicts := func(taint *corev1.Taint) bool { return taint.Effect == corev1.TaintEffectNoExecute }
	if _, found := schedulinghelpers.FindMatchingUntoleratedTaint(klog.Logger{}, node.Spec.Taints, pod.Spec.Tolerations, evicts, false); found {
		return "TaintToleration", "node(s) had taints that the pod didn't tolerate"
	}
	return "", ""
}
