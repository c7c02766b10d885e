package shutdown

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/plan"
	"coracle/controlplane/view"
	"coracle/internal/nodeshutdown"
)

func TestOnlyAPodThatWouldBeReplacedElsewhereIsDeleted(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}}
	node.Status.Conditions = []corev1.NodeCondition{nodeshutdown.Condition()}
	node.Status.Conditions[0].LastTransitionTime = metav1.Unix(100, 0)
	free, pinned := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "free"}}, &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "pinned"}}
	pinned.Spec.Template.Spec.NodeName = "n"
	for _, c := range []struct {
		kind, owner     string
		created         int64
		tolerant, moves bool
	}{
		{kind: "StatefulSet", owner: "free", moves: true},
		{kind: "StatefulSet", owner: "free", created: 100, moves: true},
		{kind: "StatefulSet", owner: "free", tolerant: true},
		{kind: "StatefulSet", owner: "pinned"},
		{kind: "DaemonSet", owner: "d"},
		{kind: "Custom", owner: "c", moves: true},
		{kind: "Custom", owner: "c", created: 101},
		{},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", CreationTimestamp: metav1.Unix(c.created, 0)}, Spec: corev1.PodSpec{NodeName: "n"}}
		if c.kind != "" {
			pod.OwnerReferences = []metav1.OwnerReference{{Kind: c.kind, Name: c.owner, Controller: new(true)}}
		}
		if c.tolerant {
			pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
		}
		r := view.Of(node, free, pinned, pod)
		deleted := len(planNode(plan.Pass{View: r, Now: time.Unix(102, 0)}, node).Writes) > 0
		if deleted != c.moves || Stays(r, pod, node) == c.moves || Drained(r, "n") == c.moves {
			t.Errorf("%+v: deleted %v", c, deleted)
		}
	}
}
