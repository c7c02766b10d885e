package table_test

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"coracle/controlplane/reports"
	"coracle/controlplane/view"
)

func TestOtherNodesPodsAreSentOnlyWhileThereIsAPolicy(t *testing.T) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n2"}, Spec: corev1.NodeSpec{PodCIDR: "10.244.2.0/24"}}
	node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "192.168.1.2"}}
	pod, impostor := podUsing("p", "n2", ""), podUsing("q", "n2", "")
	impostor.Status.PodIP = "10.244.1.5"
	v := view.New(node, pod, impostor, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}})
	feed := share(v).Follow("n1")
	defer feed.Close()
	expect(t, feed, "+Node n2")

	policy := &networkingv1.NetworkPolicy{ObjectMeta: named("deny")}
	v.Put(policy)
	expect(t, feed, "+Namespace ns; +NetworkPolicy ns/deny")

	v.Put(&reports.Address{ObjectMeta: metav1.ObjectMeta{Name: "p"}, IP: "10.244.2.5"})
	expect(t, feed, "+Member p")

	change := func(edit func()) {
		pod = pod.DeepCopy()
		edit()
		v.Put(pod)
	}
	change(func() { pod.Status.PodIP = "10.244.2.5" })
	expect(t, feed, "")
	change(func() { pod.Labels = map[string]string{"role": "client"} })
	expect(t, feed, "+Member p")
	change(func() { pod.Status.Phase = corev1.PodSucceeded })
	expect(t, feed, "-Member p")

	v.Remove(view.KeyOf(policy))
	expect(t, feed, "-Namespace ns; -NetworkPolicy ns/deny")
}
