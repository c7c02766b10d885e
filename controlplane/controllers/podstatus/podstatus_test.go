package podstatus

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/controllers/podstate"
	"coracle/controlplane/plan"
	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func scheduled() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: "u"}, Spec: corev1.PodSpec{NodeName: "n"},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionTrue}}},
	}
}

func running() *reports.PodReport {
	return &reports.PodReport{ObjectMeta: metav1.ObjectMeta{Name: "u"}, Status: corev1.PodStatus{
		Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
}

// settle makes the one status write that is due, and checks that no other follows.
func settle(t *testing.T, pod *corev1.Pod, second int64, known ...view.Object) *corev1.Pod {
	t.Helper()
	pass := plan.Pass{View: view.Of(known...), Now: time.Unix(second, 0)}
	pod = planPod(pass, pod).Writes[0].Object.(*corev1.Pod)
	if again := planPod(pass, pod); len(again.Writes) > 0 {
		t.Fatalf("a settled pod plans %v", again.Writes)
	}
	return pod
}

func TestAPodIsUnreadyWhileItsNodeIsLost(t *testing.T) {
	lost := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	lost.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	pod := settle(t, scheduled(), 1, running())
	if !podstate.Ready(pod) || podstate.Condition(pod, corev1.PodScheduled) == nil {
		t.Fatalf("after the report: %v", pod.Status.Conditions)
	}
	if pod = settle(t, pod, 2, running(), lost); podstate.Ready(pod) {
		t.Fatal("ready on a lost node")
	}
	pod = settle(t, pod, 3, running())
	if !podstate.Ready(pod) || podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Unix() != 3 {
		t.Fatalf("after the return: %v", pod.Status.Conditions)
	}
}

func TestAFirstReportIsDatedByTheServer(t *testing.T) {
	report := running()
	report.Status.Conditions[0].LastTransitionTime = metav1.Unix(1e9, 0)
	if since := podstate.Condition(settle(t, scheduled(), 7, report), corev1.PodReady).LastTransitionTime; since.Unix() != 7 {
		t.Errorf("Ready since %v", since)
	}
}

func TestAFinishedPodIsNotRevived(t *testing.T) {
	pod := scheduled()
	pod.Status.Phase = corev1.PodFailed
	if p := planPod(plan.Pass{View: view.Of(running())}, pod); len(p.Writes) > 0 {
		t.Errorf("planned %v", p.Writes)
	}
}

func TestOnlyADeletedPodThatIsGoneIsRemoved(t *testing.T) {
	for _, c := range []struct{ deleted, gone bool }{{true, true}, {true, false}, {false, true}} {
		pod, report := settle(t, scheduled(), 1, running()), running()
		if report.Gone = c.gone; c.deleted {
			pod.DeletionGracePeriodSeconds = new(int64(30))
		}
		p := planPod(plan.Pass{View: view.Of(report)}, pod)
		if removed := len(p.Writes) == 1 && p.Writes[0].Verb == plan.Delete; removed != (c.deleted && c.gone) {
			t.Errorf("%+v: planned %v", c, p.Writes)
		}
	}
}
