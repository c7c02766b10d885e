package nodehealth

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func report(name string, ready ...corev1.ConditionStatus) *reports.NodeReport {
	r := &reports.NodeReport{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for _, status := range ready {
		r.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
	}
	return r
}

func silence(name string, lost bool) *reports.Silence {
	return &reports.Silence{ObjectMeta: metav1.ObjectMeta{Name: name}, Lost: lost}
}

func TestANodeFollowsItsReportsAndItsSilence(t *testing.T) {
	const unreachable = "Unknown [node.kubernetes.io/unreachable:NoSchedule node.kubernetes.io/unreachable:NoExecute]"
	node, other := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}, report("other", corev1.ConditionTrue)
	for i, step := range []struct {
		known []view.Object
		want  string
	}{
		{[]view.Object{report("n")}, " [node.kubernetes.io/not-ready:NoSchedule]"},
		{[]view.Object{report("n", corev1.ConditionTrue)}, "True []"},
		{[]view.Object{report("n")}, "True []"}, // the agent has restarted
		{[]view.Object{other, silence("n", false)}, "True []"},
		{[]view.Object{other, silence("other", false), silence("n", true)}, "True []"},
		{[]view.Object{other, silence("n", true)}, unreachable},
		{[]view.Object{other}, unreachable}, // the server has restarted
		{[]view.Object{report("n", corev1.ConditionTrue)}, "True []"},
		{[]view.Object{report("n", corev1.ConditionFalse)}, "False [node.kubernetes.io/not-ready:NoSchedule node.kubernetes.io/not-ready:NoExecute]"},
		{[]view.Object{other, silence("n", true)}, unreachable},
	} {
		for passes := 0; ; passes++ {
			p := planNode(plan.Pass{View: view.Of(step.known...), Now: time.Unix(int64(10*i+passes), 0)}, node)
			if len(p.Writes) == 0 {
				break
			} else if passes == 3 {
				t.Fatalf("step %d does not settle", i)
			}
			node = p.Writes[0].Object.(*corev1.Node)
			for _, taint := range taints(node, time.Time{}) {
				if !slices.ContainsFunc(node.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) }) {
					t.Fatalf("step %d: the status %v is stored without the taint %s", i, node.Status.Conditions, taint.ToString())
				}
			}
		}
		taints := []string{}
		for _, taint := range node.Spec.Taints {
			taints = append(taints, taint.ToString())
		}
		if got := fmt.Sprintf("%s %v", conditionStatus(&node.Status, corev1.NodeReady), taints); got != step.want {
			t.Fatalf("step %d: got %q, want %q", i, got, step.want)
		}
	}
}

func TestAFirewallConditionGoesWhenAReadyAgentNoLongerReportsIt(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	node.Status.Conditions = []corev1.NodeCondition{{Type: firewallBlocks, Status: corev1.ConditionTrue}, {Type: "Custom", Status: corev1.ConditionTrue}}
	for want, reported := range map[corev1.ConditionStatus]*reports.NodeReport{corev1.ConditionTrue: report("n"), "": report("n", corev1.ConditionTrue)} {
		status := node.Status.DeepCopy()
		takeReport(status, &reported.Status, time.Unix(1, 0))
		if conditionStatus(status, firewallBlocks) != want || conditionStatus(status, "Custom") == "" {
			t.Errorf("after %v: %v", reported.Status.Conditions, status.Conditions)
		}
	}
}
