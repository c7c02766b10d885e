package diagnosis

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"coracle/internal/nodeready"
	"coracle/internal/podcondition"
)

const gatedLabel = "fence.coracle/gated"

func restart(node string) string {
	return shell("sudo", "coracle", "lab", "start", node) + "  # in a lab, or heal or resume it; elsewhere, start the machine and its coracle-agent"
}

func (e *exam) down(name string) bool {
	node := named[*corev1.Node](e, "", name)
	return node != nil && !nodeready.Is(node)
}

// stranded also works for a user who may not see nodes.
func (e *exam) stranded(pod *corev1.Pod) bool {
	if named[*corev1.Node](e, "", pod.Spec.NodeName) == nil {
		return podcondition.Of(pod, corev1.PodReady).Reason == "NodeNotReady"
	}
	return e.down(pod.Spec.NodeName)
}

func (e *exam) nodeDown(name string) Finding {
	f := Finding{Reason: "NodeDown", Problem: "not ready", Cause: "node " + name + " is not ready", Fix: restart(name), root: "node " + name}
	if c := nodeready.Condition(named[*corev1.Node](e, "", name)); c != nil {
		f.Cause = fmt.Sprintf("node %s has been down for %s: %s", name, duration.HumanDuration(e.since(c.LastTransitionTime)), c.Message)
	}
	return f
}

func (e *exam) node(node *corev1.Node) (found []Finding) {
	if !nodeready.Is(node) {
		found = about(node, e.nodeDown(node.Name))
	} else if node.Spec.Unschedulable {
		found = note(node, "is cordoned")
	}
	for _, c := range node.Status.Conditions {
		trouble := strings.HasSuffix(string(c.Type), "Pressure") || c.Type == corev1.NodeNetworkUnavailable || c.Reason == "ForeignChainDrops"
		if trouble && c.Status == corev1.ConditionTrue {
			found = append(found, about(node, Finding{
				Reason: "NodeCondition", Problem: "has " + string(c.Type), Cause: c.Message, root: node.Name + string(c.Type),
				Fix: "sudo coracle check --machine  # on " + shell(node.Name) + ", for the cure",
			})...)
		}
	}
	if e.target != Object(node) {
		return found
	}
	for _, pod := range all[*corev1.Pod](e, "") {
		if pod.Spec.NodeName == node.Name && active(pod) {
			if found = append(found, e.heldDrain(pod)...); !nodeready.Is(node) {
				found = append(found, e.aboutPod(pod, e.nodeDown(node.Name))...)
			}
		}
	}
	return found
}

func (e *exam) waitsForNode(pod *corev1.Pod, node string) Finding {
	f := e.nodeDown(node)
	f.Problem = "waits for dead node " + node
	_, stateful := e.controller(pod).(*appsv1.StatefulSet)
	switch blocked := e.warning(pod, "", "FailoverBlocked"); {
	case blocked != nil:
		f.Reason, f.Details = "FailoverBlocked", []string{"the fence cannot move it. " + blocked.Message}
	case pod.Labels[gatedLabel] == "true":
		f.Reason, f.Problem = "WaitingForFence", "waits for the fence around dead node "+node
		f.Details = []string{"it is replaced once the node's lease has run out, unless most nodes are silent"}
	case len(e.claimsOf(pod)) > 0:
		f.Details = []string{fmt.Sprintf("the data of claim %s is there", e.claimsOf(pod)[0].Name)}
	case stateful || pod.DeletionTimestamp != nil:
		f.Details = []string{
			"the pod may still be running there, so nothing replaces it",
			"if the machine is surely off: " + e.kubectl("", "taint", "node", node, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute"),
		}
	}
	return f
}

// waitsForFence is for a gated pod with no network yet.
func (e *exam) waitsForFence(pod *corev1.Pod) (Finding, bool) {
	f := Finding{Reason: "WaitingForFence", Problem: "waits for the fence", Cause: "the pod that it replaces may still have a network"}
	if full := e.warning(pod, "", "FenceFull"); full != nil {
		f.Cause, f.Fix = full.Message, e.do("annotate", e.workload(pod), "coracle/failover-")
		return f, true
	}
	nodes := all[*corev1.Node](e, "")
	if i := slices.IndexFunc(nodes, func(node *corev1.Node) bool { return !nodeready.Is(node) }); i >= 0 {
		f.Cause += ", until the lease of silent node " + nodes[i].Name + " runs out"
		f.Fix, f.root = restart(nodes[i].Name), "node "+nodes[i].Name
		return f, true
	}
	return f, false
}
