package nodestatus

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"coracle/internal/nodeshutdown"
)

// ConditionFirewallBlocks is true while another firewall on the node drops pod traffic.
const ConditionFirewallBlocks corev1.NodeConditionType = "FirewallBlocksPods"

// Reporter reports the Node again whenever a condition changes.
type Reporter struct {
	mu     sync.Mutex
	node   *corev1.Node
	report func(*corev1.Node)
}

// NewReporter reports the node at once. Report must not keep the node.
func NewReporter(node *corev1.Node, report func(*corev1.Node)) *Reporter {
	report(node)
	return &Reporter{node: node, report: report}
}

// Ready says that the node can run pods.
func (r *Reporter) Ready() {
	r.set(corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "the agent is ready to run pods"})
}

// ShuttingDown says that the machine is going down. Ready does not undo it.
func (r *Reporter) ShuttingDown() { r.set(nodeshutdown.Condition()) }

// Blocked names what drops pod traffic, and the cure. Empty means that nothing does.
func (r *Reporter) Blocked(message string) {
	condition := corev1.NodeCondition{Type: ConditionFirewallBlocks, Status: corev1.ConditionTrue, Reason: "ForeignChainDrops", Message: message}
	if message == "" {
		condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, "NotBlocked", "no other firewall drops pod traffic"
	}
	r.set(condition)
}

func (r *Reporter) set(condition corev1.NodeCondition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	conditions := &r.node.Status.Conditions
	final := condition.Type == corev1.NodeReady && slices.ContainsFunc(*conditions, nodeshutdown.Is)
	if !final && !slices.Contains(*conditions, condition) {
		others := slices.DeleteFunc(*conditions, func(old corev1.NodeCondition) bool { return old.Type == condition.Type })
		*conditions = append(others, condition)
		r.report(r.node)
	}
}
