package daemonset

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestNoPodIsMadeForANodeThatIsLostButNotYetTainted(t *testing.T) {
	node := &corev1.Node{Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}}
	if got := fitter(&corev1.PodTemplateSpec{})(node); got.mayStart || !got.mayStay {
		t.Errorf("got %+v", got)
	}
}
